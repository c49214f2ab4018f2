/* A template's values, which behave as Python's. All but namespaces, loops and generators never change. */
#pragma once

#include "engine/text/jinja/text.h"

typedef enum {
    MRJ_ABSENT, /* an argument that was not given: never a template's value */
    MRJ_UNDEFINED,
    MRJ_NONE,
    MRJ_BOOL,
    MRJ_INT,
    MRJ_FLOAT,
    MRJ_STRING,
    MRJ_LIST,
    MRJ_TUPLE,
    MRJ_VIEW,      /* a range, or a dict's keys, values or items: a list that cannot be printed or added */
    MRJ_GENERATOR, /* what `select` and `map` give: always true, with no length, and used up by reading */
    MRJ_DICT,
    MRJ_NAMESPACE,
    MRJ_LOOP,
    MRJ_MACRO,
    MRJ_FUNCTION,
} mrj_kind;

typedef struct mrj_value mrj_value;

/* Starts as {0}. Like a writer, it never frees. A dict's or a namespace's are key, value, key, value. */
typedef struct {
    mrj_value *at;
    size_t count, capacity;
} mrj_items;

/* `origin` is the writer or the array that `+` built a value in. While the value is all that is in it, the
 * next `+` appends in place, so a template that collects its messages one by one takes linear time. */
struct mrj_value {
    mrj_kind kind;
    bool from_job; /* a number that was read from a job's text */
    bool is_safe;  /* a string after `| safe`, which escapes for HTML whatever is added to it */
    union {
        int64_t integer; /* a bool too */
        double real;
        struct {
            mr_marked text; /* an undefined value's is its name */
            mrj_writer *text_origin;
        };
        struct {
            mrj_items items;
            mrj_items *items_origin;
        };
        mrj_items *shared; /* a namespace or a generator */
        struct mrj_loop *loop;
        struct {
            const struct mrj_node *macro;
            struct mrj_scope *closure;
        };
        struct {
            const struct mrj_builtin *builtin;
            const mrj_value *self; /* of a method */
        };
    };
};

static inline mrj_value mrj_none(void) {
    return (mrj_value){.kind = MRJ_NONE};
}

static inline mrj_value mrj_bool(bool truth) {
    return (mrj_value){.kind = MRJ_BOOL, .integer = truth};
}

static inline mrj_value mrj_int(int64_t integer) {
    return (mrj_value){.kind = MRJ_INT, .integer = integer};
}

static inline mrj_value mrj_float(double real) {
    return (mrj_value){.kind = MRJ_FLOAT, .real = real};
}

static inline mrj_value mrj_string(mr_marked text) {
    return (mrj_value){.kind = MRJ_STRING, .text = text};
}

/* Not copied, and not marked. */
static inline mrj_value mrj_literal(const char *text) {
    return mrj_string(mr_unmarked(mr_str_of(text)));
}

static inline mrj_value mrj_undefined(mr_marked name) {
    return (mrj_value){.kind = MRJ_UNDEFINED, .text = name};
}

static inline bool mrj_is_integer(mrj_value value) {
    return value.kind == MRJ_INT || value.kind == MRJ_BOOL;
}

static inline bool mrj_is_number(mrj_value value) {
    return mrj_is_integer(value) || value.kind == MRJ_FLOAT;
}

static inline bool mrj_is_array(mrj_value value) {
    return value.kind == MRJ_LIST || value.kind == MRJ_TUPLE || value.kind == MRJ_VIEW;
}

/* For an optional argument, where none means the default too. */
static inline bool mrj_is_given(mrj_value value) {
    return value.kind != MRJ_ABSENT && value.kind != MRJ_NONE;
}

static inline bool mrj_is_named(mrj_value value, const char *name) {
    return value.kind == MRJ_STRING && mr_str_is(mr_marked_str(value.text), name);
}

/* A copy, with every byte marked. */
mrj_value mrj_job_string(mrj_run *run, mr_str text);

/* A list, tuple, view, generator, dict or namespace. */
mrj_value mrj_collection(mrj_run *run, mrj_kind kind, mrj_items items);
void mrj_push(mrj_run *run, mrj_items *items, mrj_value value);

/* On keys and values. mrj_lookup returns NULL for a key that is not there. */
mrj_value *mrj_lookup(mrj_run *run, mrj_items pairs, mrj_value key);
void mrj_put(mrj_run *run, mrj_items *pairs, mrj_value key, mrj_value value);
/* Each key and its value as a tuple. */
mrj_items mrj_pairs(mrj_run *run, mrj_items pairs);

bool mrj_is_true(mrj_value value);
bool mrj_equal(mrj_run *run, mrj_value a, mrj_value b);
/* Below, at or above 0. Fails where Python has no order. */
int mrj_compare(mrj_run *run, mrj_value a, mrj_value b);
/* What a `for` visits: an array's items, a dict's keys or a string's characters. */
mrj_items mrj_iterate(mrj_run *run, mrj_value value);

/* "a string", "an integer" and so on. */
const char *mrj_kind_name(mrj_value value);
/* Fails with "cannot <action> a string", or with the name of what is undefined. */
_Noreturn void mrj_cannot(mrj_run *run, const char *action, mrj_value value);

/* These fail on a value of another kind. */
int64_t mrj_need_int(mrj_run *run, mrj_value value);
double mrj_need_number(mrj_run *run, mrj_value value);
mr_marked mrj_need_text(mrj_run *run, mrj_value value);
