/* What `millrace status` reports, as the JSON that docs/batches.md describes. It reads the batches topic and
 * no result, so its time does not depend on a batch's rows. */
#pragma once

#include "worker/client/standing.h"
#include "worker/cluster.h"

typedef struct {
    const char *batch;
    const char *group; /* may be NULL: see mr_standing_sum_up */
    bool wait;         /* under a progress bar, until the batch's state is final */
    int timeout_s;     /* for waiting; 0 is for ever */
} mr_status_options;

json_t *mr_status_of_batch(mr_cluster *cluster, const mr_status_options *options, mr_batch_state *state,
                           mr_error *err);

/* The workers that are alive, and the lag of their groups. A `group` that is not NULL is the only one. */
json_t *mr_status_of_fleet(mr_cluster *cluster, const char *group, mr_error *err);
