/* Passes each row of a batch on once, in input order or as it comes, in flat memory. A row that comes early
 * waits in two nameless files in $TMPDIR:
 *
 *     index    16 bytes at row * 16: where the row's line is in the spool, or zeros
 *     spool    the lines, as they came
 *
 * The disk space of rows that have been passed on is given back as it goes. */
#pragma once

#include <stdint.h>

#include "worker/client/output.h"

typedef struct mr_order mr_order;

/* `output` outlives it. */
mr_order *mr_order_create(mr_output *output, bool in_order);
void mr_order_destroy(mr_order *order);

/* `row` is from 0, and below MR_MAX_BATCH_JOBS. *is_new is false for one that came before, which is dropped.
 */
bool mr_order_add(mr_order *order, int64_t row, mr_str line, bool *is_new, mr_error *err);

/* The first row that has not come. */
int64_t mr_order_first_missing(const mr_order *order);

/* Passes on the rows that are still waiting for earlier ones. */
bool mr_order_finish(mr_order *order, mr_error *err);
