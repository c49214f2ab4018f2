/* Where one batch stands, from the records of the batches topic. Plain data: its memory follows the batch's
 * keys, and not its rows. */
#pragma once

#include <jansson.h>

#include "worker/batches/totals.h"
#include "worker/client/manifest.h"

typedef struct mr_standing mr_standing;

/* `batch` outlives it. Results from `recent_since_ms` on make the rate. */
mr_standing *mr_standing_create(const char *batch, int64_t recent_since_ms);
void mr_standing_destroy(mr_standing *standing);

/* Takes any record, as an mr_batches_visitor does. */
bool mr_standing_visit(void *standing, mr_str key, mr_str value, mr_error *err);

const mr_manifest *mr_standing_manifest(const mr_standing *standing);
bool mr_standing_is_cancelled(const mr_standing *standing);
/* Whether manifest->jobs is final: the batch is sealed or cancelled. */
bool mr_standing_is_closed(const mr_standing *standing);
int64_t mr_standing_redriven(const mr_standing *standing);

/* Fails if there is no such batch. `topic` is for the message. */
bool mr_standing_check_exists(const mr_standing *standing, const char *topic, mr_error *err);

typedef enum {
    MR_BATCH_SUBMITTING, /* or its submit was stopped */
    MR_BATCH_RUNNING,
    MR_BATCH_CANCELLING,
    /* The last three are final, but for a redrive. */
    MR_BATCH_COMPLETE,
    MR_BATCH_CANCELLED,
    MR_BATCH_MISCOUNTED, /* some rows were answered twice, so the totals cannot say whether all were once */
} mr_batch_state;

const char *mr_batch_state_name(mr_batch_state state);

typedef struct {
    mr_batch_state state;
    const char
        *group; /* whose answers these are; NULL while there are none. It lasts until the next record */
    int64_t submitted, answered, failed, cancelled, pending; /* a job that was sent back is pending again */
    mr_counts counts;
    double jobs_per_second;
    int64_t last_result_at_ms; /* 0 while there is none */
    json_t *fingerprints;      /* from each to the jobs that were answered under it; the caller releases it */
} mr_summary;

/* Each group answers every job. With no `group`, it sums up the one that is furthest on. */
mr_summary mr_standing_sum_up(mr_standing *standing, const char *group, int64_t unix_ms);

/* Logs a warning if the answers come from more than one model or setting. */
void mr_summary_warn(const mr_summary *summary);
