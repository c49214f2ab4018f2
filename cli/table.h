/* Rows of named values, printed as Markdown, CSV or JSON. */
#pragma once

#include <jansson.h>

/* In the order of MR_TABLE_FORMATS. */
typedef enum { MR_TABLE_MARKDOWN, MR_TABLE_CSV, MR_TABLE_JSON } mr_table_format;
#define MR_TABLE_FORMATS "md|csv|json"

/* `rows` is a list of objects that have the same keys, and hold strings and numbers. */
void mr_table_print(const json_t *rows, mr_table_format format);
