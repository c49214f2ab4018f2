/* Follows the batches topic for cancellations, on a worker's behalf. */
#pragma once

#include "worker/batches/cancellations.h"
#include "worker/cluster.h"

typedef struct mr_follower mr_follower;

/* The batches topic is open. Waits a few seconds at most for the cancellations so far: one that comes late
 * only costs some computing. The cluster and the waker outlive the follower. */
mr_follower *mr_follower_create(const mr_cluster *cluster, mr_waker *waker, mr_error *err);
void mr_follower_destroy(mr_follower *follower);

/* Never waits. *has_news: a batch was cancelled since the last poll. A failure is final. */
bool mr_follower_poll(mr_follower *follower, bool *has_news, mr_error *err);

/* Lasts as long as the follower, and changes only in a poll. */
const mr_cancellations *mr_follower_cancellations(const mr_follower *follower);
