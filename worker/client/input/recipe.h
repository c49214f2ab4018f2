#pragma once

#include "worker/client/input/csv_header.h"

/* How a file's rows become jobs. Starts as {0}, which takes them as they are. All that it points to outlives
 * its users. */
typedef struct {
    const char *prompt_template; /* each row is a chat, with this as the user's message */
    const char *input_template;  /* or a text to embed */
    const char *system;          /* a message before the user's */
    const char *id_column;       /* default: one named id, if there is one */
    json_t *kept_columns;        /* a list of the names that go in metadata; default: all that are not used */
    json_t *defaults;            /* see job_defaults.h */
    mr_csv_hint separator;
} mr_recipe;

static inline bool mr_recipe_has_template(const mr_recipe *recipe) {
    return recipe->prompt_template || recipe->input_template;
}
