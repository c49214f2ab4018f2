/* Sends dead letters back to the jobs topic, each once, whatever is killed and however often it is run.
 *
 * A transaction carries some jobs, the totals that make their rows pending again, and how far the dead
 * letters have been gone through: under the key "redrive/" for all of them, or "redrive/<batch>" for one
 * batch's. A letter below either mark has been dealt with. All redrives of a queue take turns
 * (batches_topic.h). */
#pragma once

#include "worker/cluster.h"

typedef struct {
    int64_t sent;
    int64_t cancelled; /* left, since their batch is */
    int64_t unusable;  /* left, since they do not hold the whole job */
} mr_redrive_counts;

/* `batch` may be NULL. It ends at the letters that were there when it began, and waits out outages. */
bool mr_redrive(mr_cluster *cluster, const char *batch, mr_redrive_counts *counts, mr_error *err);
