/* Reads one batch's results from a cluster. The batch is complete when its manifest is sealed (or it is
 * cancelled), each of its rows has a result, and so has each job that was sent back. */
#pragma once

#include "worker/client/collector.h"
#include "worker/cluster.h"

typedef struct {
    const char *batch;
    bool in_order;
    bool wait; /* until the batch is complete; otherwise it reads what is there now */
} mr_results_options;

/* Fails for a batch that is not complete, after it has written all that there is. */
bool mr_results_collect(mr_cluster *cluster, const mr_results_options *options, mr_output *output,
                        mr_tally *tally, mr_error *err);
