/* Limits on what is kept of batches, each with its reason. */
#pragma once

/* A worker keeps running totals for this many batches between transactions. Past it, it starts new ones,
 * which costs only keys in the batches topic. */
#define MR_MAX_COUNTED_BATCHES 1024
/* A worker remembers the names of the batches that were cancelled last. It computes an older one's jobs. */
#define MR_MAX_CANCELLED_BATCHES 16384
/* A record of the batches topic is parsed whole. The largest has an offset for each partition of a topic. */
#define MR_MAX_BATCH_RECORD_BYTES (256 << 10)
