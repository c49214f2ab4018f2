/* What one writer has done to one batch, under the key "totals/<batch>/<writer>/<serial>". No two processes
 * share a key, and a batch's totals are the sum of the latest record of each. counter.h writes them. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

#define MR_TOTALS_PREFIX "totals/"

typedef struct {
    int64_t answered, failed, cancelled;                     /* results; each is one of the three */
    int64_t redriven;                                        /* failed jobs that were sent back */
    int64_t prompt_tokens, cached_tokens, completion_tokens; /* of those answered */
    int64_t core_ms;
    /* Each result adds its row's mark, and each redrive takes one away. So a count that is right only because
     * some rows were answered twice and others never does not pass for a complete batch. */
    uint64_t row_marks;
} mr_counts;

void mr_counts_add(mr_counts *sum, const mr_counts *counts);
/* The rows that have a result and were not sent back. */
int64_t mr_counts_done(const mr_counts *counts);
uint64_t mr_row_mark(int64_t row);

typedef struct {
    mr_counts counts;
    int64_t started_at_ms, updated_at_ms; /* of the key's first record, and of this one; since 1970 */
    const char *group, *fingerprint;      /* a worker's; empty for a redrive */
} mr_totals;

void mr_totals_encode(const mr_totals *totals, mr_buf *out);

/* The strings are then its own, until mr_totals_free. A failure leaves nothing to free. */
bool mr_totals_decode(mr_str value, mr_totals *totals, mr_error *err);
void mr_totals_free(mr_totals *totals);

/* The batch that a key of totals belongs to. Absent for any other key. */
mr_str mr_totals_batch(mr_str key);
