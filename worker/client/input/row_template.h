/* A user's Jinja template over the cells of a row. Its variables are columns: {{ review }}, or
 * {{ row["Price (net)"] }} for a name that is no identifier. A cell is only ever a value. */
#pragma once

#include "schemas/json.h"

typedef struct {
    const char *name;
    bool is_optional; /* the template tests it with `is defined`, gives it a `default`, or sets it itself */
} mr_template_variable;

typedef struct mr_row_template mr_row_template;

/* `what` names it in messages, and outlives it. Fails with MR_BAD_USAGE, also if it has no variable. */
mr_row_template *mr_row_template_create(mr_str source, const char *what, mr_error *err);
void mr_row_template_destroy(mr_row_template *row_template);

const mr_template_variable *mr_row_template_variables(const mr_row_template *row_template, size_t *count);

/* `cells` has the JSON text for each variable, or is absent where that is undefined. A number is the text of
 * its digits, and null is empty text unless the variable is optional. Appends to `out`. Fails with MR_BAD_JOB
 * or MR_JOB_TOO_LONG. */
bool mr_row_template_render(const mr_row_template *row_template, const mr_str *cells, mr_buf *out,
                            mr_error *err);
