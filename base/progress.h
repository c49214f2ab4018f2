/* Progress of a long task, on standard error: a line that is redrawn on a terminal, and elsewhere an
 * occasional log line. A task that ends quickly shows nothing. One thread at a time uses a bar. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

typedef enum { MR_PROGRESS_BYTES, MR_PROGRESS_ROWS } mr_progress_unit;

typedef struct mr_progress mr_progress;

/* A `total` of 0 is not known yet. `done` is the work of earlier runs, which the rate leaves out. */
mr_progress *mr_progress_create(const char *label, mr_progress_unit unit, int64_t done, int64_t total);
/* Shows the last state, if any was shown, and ends the line. */
void mr_progress_destroy(mr_progress *progress);

/* Cheap enough to call for every row. Calling it while nothing moves keeps the rate honest. */
void mr_progress_update(mr_progress *progress, int64_t done);
void mr_progress_set_total(mr_progress *progress, int64_t total);

/* A total that is only a guess, and shown as one. */
void mr_progress_set_estimate(mr_progress *progress, int64_t total);

/* Text after the figures, such as "3 failed". */
MR_PRINTF(2) void mr_progress_set_suffix(mr_progress *progress, const char *format, ...);

/* Wipes the line from a terminal, so that other output can take its place. An update brings it back. */
void mr_progress_clear(mr_progress *progress);

/* Appends a size as people read it: "4.7 GB". */
void mr_progress_add_bytes(mr_buf *out, double bytes);

/* And a time: "1h05m". */
void mr_progress_add_duration(mr_buf *out, double seconds);

/* The figures after `elapsed_ms`: "25% 250/1000 rows, 12.5 rows/s, 1m00s left, 3 failed". */
void mr_progress_describe(const mr_progress *progress, int64_t elapsed_ms, mr_buf *out);
