/* The batches that are cancelled: those with a record under "cancel/<batch>". The key says it all, so that a
 * worker of any release obeys a record of any other. Plain data. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

#define MR_CANCEL_PREFIX "cancel/"

void mr_cancellation_encode(const char *batch, int64_t unix_ms, mr_buf *out);

/* It keeps the latest MR_MAX_CANCELLED_BATCHES. */
typedef struct mr_cancellations mr_cancellations;

mr_cancellations *mr_cancellations_create(void);
void mr_cancellations_destroy(mr_cancellations *cancellations);

/* Takes any record of the batches topic. True if it cancels a batch; a tombstone takes that back. */
bool mr_cancellations_read(mr_cancellations *cancellations, mr_str key, mr_str value);

/* `batch` may be absent. */
bool mr_cancellations_has(const mr_cancellations *cancellations, mr_str batch);
