/* The rows below a table's header, each as a JSON object of strings. Blank rows and repeats of the header are
 * passed over. A short row's missing cells are empty, unless one of them is needed. A column with no name is
 * in a row only where it holds something. The log gets a warning for the first rows that may have been
 * misread. */
#pragma once

#include "worker/client/input/csv_header.h"

/* Starts as {0}, and then gets its header. */
typedef struct {
    mr_csv_header header;
    bool is_skipping; /* what is left of a row that is too long */
    bool has_met_short_row;
    int n_joined_rows;
    mr_csv_row row;
    mr_buf json;
} mr_csv_items;

/* The item's text lasts until the next call. */
bool mr_csv_items_next(mr_csv_items *items, mr_cursor *at, mr_item *item);
void mr_csv_items_free(mr_csv_items *items);
