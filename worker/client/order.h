/* Passes each row of a batch on once, in input order or as it comes, in flat memory. A row that comes early
 * waits in two nameless files in $TMPDIR:
 *
 *     index    16 bytes at row * 16: where the row's line is in the spool, or zeros
 *     spool    the lines, as they came
 *
 * The disk space of rows that have been passed on is given back as it goes. */
#pragma once

#include <stdint.h>

#include "worker/client/output/output.h"

typedef struct mr_order mr_order;

/* `output` outlives it. */
mr_order *mr_order_create(mr_output *output, bool in_order);
void mr_order_destroy(mr_order *order);

typedef struct {
    int64_t number; /* from 0, and below MR_MAX_BATCH_JOBS */
    mr_str line;
    /* A provisional row waits, and rows in order wait behind it. A final one replaces it, and so does a
     * provisional one of a later attempt. */
    bool is_provisional;
    int32_t attempt; /* not negative */
} mr_row;

typedef enum { MR_ROW_NEW, MR_ROW_REPLACED, MR_ROW_DROPPED } mr_row_fate;

bool mr_order_add(mr_order *order, const mr_row *row, mr_row_fate *fate, mr_error *err);

/* The first row that has not come. */
int64_t mr_order_first_missing(const mr_order *order);

/* Passes on the rows that are still waiting, provisional ones too. */
bool mr_order_finish(mr_order *order, mr_error *err);
