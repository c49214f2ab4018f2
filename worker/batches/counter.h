/* Counts the jobs of each transaction by batch, and makes the records of running totals that go in it.
 *
 *     mr_counter_add       for each answer that this try will carry
 *     mr_counter_records   to send along
 *     mr_counter_end       with whether it is known to have committed
 *
 * The invariant: a transaction that commits raises the sum over a batch's keys by exactly its own jobs. The
 * counter alone writes its keys, so it never reads one, and partitions, revocations and crashes are nothing
 * to it. After a try that failed, a key holds either the old totals or the new ones, and either is right for
 * what was committed. The counter cannot know which, so it leaves that key for good and starts another from
 * zero. Answers that turn out to be committed are then simply not added again.
 *
 * Plain data: no I/O, no locks. */
#pragma once

#include "producer/producer.h"

/* Its strings outlive the counter. */
typedef struct {
    const char *topic;
    int32_t partition;  /* mr_progress_partition */
    const char *writer; /* never used before, even by the same instance: see mr_name_unique */
    const char *group, *fingerprint;
} mr_counter_options;

typedef enum { MR_COUNT_ANSWERED, MR_COUNT_FAILED, MR_COUNT_CANCELLED, MR_COUNT_REDRIVEN } mr_count_kind;

typedef struct {
    mr_str batch; /* a job without a valid name and a row is of no batch, and only takes its share of time */
    int64_t row;
    mr_count_kind kind;
    int64_t prompt_tokens, cached_tokens, completion_tokens;
} mr_counted_job;

typedef struct mr_counter mr_counter;

mr_counter *mr_counter_create(const mr_counter_options *options);
void mr_counter_destroy(mr_counter *counter);

/* Notes time in which the engine had work, times its threads. The jobs of the next transaction share it, by
 * the tokens that were computed for each. */
void mr_counter_spend(mr_counter *counter, int64_t core_ms);

void mr_counter_add(mr_counter *counter, const mr_counted_job *job);

/* One for each batch that was added to, so at most one a job. They last until mr_counter_end. */
const mr_record *mr_counter_records(mr_counter *counter, int64_t unix_ms, size_t *count);

void mr_counter_end(mr_counter *counter, bool has_committed);
