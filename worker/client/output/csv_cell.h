#pragma once

#include "base/buf.h"

/* Appends a cell of UTF-8, in quotes if any separator would need them. Text that a spreadsheet could take for
 * a formula gets an apostrophe before it. A plain number such as -5 is none. */
void mr_csv_add_cell(mr_buf *out, mr_str text);
