/* How far redrives have gone through the dead letters, from the records "redrive/" and "redrive/<batch>" of
 * the batches topic. Plain data. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

#define MR_REDRIVE_PREFIX "redrive/"

/* `offsets` has, for each partition of the dead letters, the first that is still to be looked at. */
void mr_redrive_marks_encode(const int64_t *offsets, size_t count, mr_buf *out);

typedef struct mr_redrive_marks mr_redrive_marks;

mr_redrive_marks *mr_redrive_marks_create(void);
void mr_redrive_marks_destroy(mr_redrive_marks *marks);

/* Takes any record of the batches topic. */
bool mr_redrive_marks_read(mr_redrive_marks *marks, mr_str key, mr_str value, mr_error *err);

/* The offset below which this batch's letters are dealt with. An absent batch is that of jobs with none. */
int64_t mr_redrive_marks_get(const mr_redrive_marks *marks, mr_str batch, int32_t partition);

/* The highest of any batch. */
int64_t mr_redrive_marks_highest(const mr_redrive_marks *marks, int32_t partition);
