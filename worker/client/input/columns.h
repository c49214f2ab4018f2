/* Finds a column by the name that someone typed. A table's columns are the keys of a jansson object. One
 * whose value is false has a namesake in the header. */
#pragma once

#include "schemas/json.h"

/* The column of exactly this name, or else the one that differs only in letter case, spaces, punctuation and
 * how its accents are stored. Fails with MR_BAD_INPUT if there are several, and with MR_BAD_USAGE if there is
 * none. It lasts as long as `columns`. */
const char *mr_columns_find(json_t *columns, const char *name, mr_error *err);

/* What the rows are wanted for. */
typedef struct {
    /* Whether a table with these columns has all that is needed. `used` gets, as keys, those that no row can
     * do without. */
    bool (*accepts)(void *context, json_t *columns, json_t *used, mr_error *err);
    void *context;
} mr_column_needs;
