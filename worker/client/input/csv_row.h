/* Splits one row of CSV into cells, as RFC 4180 has it and as people bend it:
 *
 *     "a ""b"", c"      a "b", c          a line break in quotes is kept, as LF
 *     5" disk           5" disk           a quote inside a cell is text
 *     "Good" value      "Good" value      and so is one that ends early, unless it hides a separator or a
 * line
 *
 * Any other quote that starts a cell is a flaw, which costs the row's lines up to that quote's and no more.
 */
#pragma once

#include "worker/client/input/item.h"

typedef struct {
    char separator; /* 0 for none */
    bool quotes_are_text;
    bool trims; /* cells that are not in quotes */
} mr_csv_dialect;

/* Starts as {0}, and may be used again. */
typedef struct {
    size_t size;            /* that it takes of the text, without its line end */
    size_t count, n_filled; /* of cells; of those with more than spaces in them */
    const char *flaw;       /* or NULL; the cells before it were read */
    bool is_too_long;       /* past MR_MAX_ROW_BYTES */
    bool is_too_wide;       /* a cell past MR_MAX_COLUMNS is filled */
    bool has_quotes, has_padding;

    mr_buf text; /* of the first MR_MAX_COLUMNS cells */
    size_t ends[MR_MAX_COLUMNS];
} mr_csv_row;

/* False if it needs more bytes. It does not move the cursor. */
bool mr_csv_row_split(mr_csv_row *row, mr_csv_dialect dialect, const mr_cursor *at);
void mr_csv_row_free(mr_csv_row *row);

/* Empty past the row's end. */
mr_str mr_csv_cell(const mr_csv_row *row, size_t index);
