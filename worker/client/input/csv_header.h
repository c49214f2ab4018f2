/* Finds a table's header and its separator, by the columns that are needed of it: the header is the first
 * line that has them all, when split at a comma, semicolon, tab or bar. Lines above it are passed over only
 * if they look like a title: narrower than the header, or set apart by a blank line. */
#pragma once

#include "worker/client/input/columns.h"
#include "worker/client/input/csv_row.h"

typedef struct {
    char separator;  /* with is_certain, 0 is none */
    bool is_certain; /* otherwise it is for a header that has none */
    bool quotes_are_text;
} mr_csv_hint;

/* Starts as {0}. */
typedef struct {
    mr_csv_dialect dialect; /* it trims if the header pads its names */
    int64_t line;
    bool has_title;
    /* Of cells: all, those up to the last with a name, and the fewest that hold every column that is used. */
    size_t count, n_named, n_needed;
    /* By cell: what it says, and its column's name. That is column_3 for a third cell that is empty, and a_3
     * if it repeats the name a. */
    json_t *labels, *names;
    json_t *used; /* see mr_column_needs */
} mr_csv_header;

typedef enum { MR_HEADER_FOUND, MR_HEADER_NEEDS_MORE, MR_HEADER_ABSENT } mr_header_outcome;

/* Moves the cursor past the header, and only if it is found. */
mr_header_outcome mr_csv_header_find(mr_csv_header *header, mr_cursor *at, mr_csv_hint hint,
                                     const mr_column_needs *needs, mr_error *err);
void mr_csv_header_free(mr_csv_header *header);
