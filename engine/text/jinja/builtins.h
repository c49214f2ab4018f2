/* Filters, tests, methods and global functions. Each is a row in a table that ends with a NULL name. */
#pragma once

#include "engine/text/jinja/value.h"

enum { MRJ_MAX_PARAMETERS = 4 };

typedef struct {
    mrj_items positional;
    mrj_items named; /* name, value, name, value */
} mrj_arguments;

typedef struct {
    mrj_value self;                    /* what is filtered or tested, or whose method it is */
    mrj_value arg[MRJ_MAX_PARAMETERS]; /* by parameter; absent where not given */
    mrj_arguments all;                 /* for a builtin that takes any; they end with the call */
    int variant;
} mrj_call;

typedef struct mrj_builtin {
    const char *name;
    mrj_value (*function)(mrj_run *run, const mrj_call *call);
    int variant;                                /* for rows that share a function */
    const char *parameters[MRJ_MAX_PARAMETERS]; /* {"*"} takes any */
} mrj_builtin;

extern const mrj_builtin mrj_string_methods[], mrj_dict_methods[], mrj_loop_methods[], mrj_functions[],
    mrj_string_filters[], mrj_value_filters[], mrj_list_filters[], mrj_tests[];

/* These return NULL for a name that they do not have. */
const mrj_builtin *mrj_find_builtin(const mrj_builtin *table, mrj_value name);
const mrj_builtin *mrj_find_method(mrj_value self, mrj_value name);

mrj_value mrj_invoke(mrj_run *run, const mrj_builtin *builtin, mrj_value self, mrj_arguments arguments);

/* These fail on a name that is not supported. */
mrj_value mrj_filter(mrj_run *run, mrj_value name, mrj_value self, mrj_arguments arguments);
bool mrj_test(mrj_run *run, mrj_value name, mrj_value self, mrj_arguments arguments);
