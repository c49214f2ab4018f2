/* Variables. The template, each turn of a loop, each call of a macro and each captured block has a scope
 * of its own, and `set` never reaches an outer one. An `if` has none. */
#pragma once

#include "engine/text/jinja/value.h"

typedef struct mrj_scope {
    struct mrj_scope *outer;
    mrj_items variables; /* name, value, name, value */
    bool is_kept;        /* a macro or a loop may still read it after it ends */
} mrj_scope;

/* Scopes that ended are used again, so that a long loop takes no more memory than a short one. */
mrj_scope *mrj_scope_begin(mrj_run *run, mrj_scope *outer);
void mrj_scope_end(mrj_run *run, mrj_scope *scope);
/* Returns `scope`, which now lasts as long as the run. */
mrj_scope *mrj_scope_keep(mrj_scope *scope);

/* The innermost variable of this name, or the global function, or an undefined value. */
mrj_value mrj_scope_get(mrj_run *run, const mrj_scope *scope, mrj_value name);
