/* One job's way from its record to the records that answer it: a result, a metric and, if it failed, a
 * dead letter. */
#pragma once

#include <sys/queue.h>

#include "consumer/port.h"
#include "producer/producer.h"
#include "schemas/codec.h"
#include "schemas/job.h"
#include "worker/topics.h"

/* What all of a worker's answers have in common. */
typedef struct {
    mr_codec *codec;
    mr_topics topics;
    const char *worker, *fingerprint;
    size_t max_record_bytes;
} mr_answer_style;

typedef struct mr_answer {
    TAILQ_ENTRY(mr_answer) link; /* among the running, then among the finished */
    mr_input input;
    int64_t epoch;
    mr_job job; /* its id is always there: the job's own, or the name that it was given */
    mr_completion completion;
    int64_t finished_unix_ms;
    size_t max_letter_bytes;
    bool is_bare; /* it had to go without the job's key, headers and metadata */
    mr_buf result, metric, letter;
} mr_answer;

typedef TAILQ_HEAD(mr_answer_list, mr_answer) mr_answer_list;

#define MR_MAX_ANSWER_RECORDS 3

/* Takes what `input` owns, and decodes it. A bad job comes back with its completion already an error. */
mr_answer *mr_answer_create(const mr_answer_style *style, mr_input *input, int64_t epoch);
void mr_answer_destroy(mr_answer *answer);

bool mr_answer_has_failed(const mr_answer *answer);

/* Encodes the records from answer->completion. */
void mr_answer_write(const mr_answer_style *style, mr_answer *answer, int64_t unix_ms);

/* Fills `records`, which has room for MR_MAX_ANSWER_RECORDS, with views. Returns their count. */
size_t mr_answer_records(const mr_answer_style *style, const mr_answer *answer, mr_record *records);

/* What the answer holds in memory, or will add to a transaction if that is more. */
size_t mr_answer_size(const mr_answer_style *style, const mr_answer *answer);

/* Makes smaller those of its `records` that are too large. A result becomes an error that says so, and a
 * dead letter is cut; then both go bare. Fails when there is nothing left to give up. */
bool mr_answer_shrink(const mr_answer_style *style, mr_answer *answer, const mr_record *records,
                      mr_error *err);
