/* Cancels a batch. It writes in the turns of the batch's `submit` (batches_topic.h), so one that is running
 * stops, and the batch's count of rows is final from then on. */
#pragma once

#include "worker/cluster.h"

/* Cancelling twice is the same as once. Waits out outages once it has begun. */
bool mr_cancel(mr_cluster *cluster, const char *batch, mr_error *err);
