/* The `loop` variable of a `for`. */
#pragma once

#include "engine/text/jinja/value.h"

/* In `for x in xs if test`, an item is tested only when the loop reaches it or looks ahead to it, so the
 * test sees what the body did to a namespace. */
typedef struct mrj_loop {
    mrj_items source;
    size_t n_tested;
    mrj_items accepted;
    size_t index;                                                               /* in `accepted` */
    bool (*accepts)(mrj_run *run, const struct mrj_loop *loop, mrj_value item); /* NULL accepts all */
    const struct mrj_node *node;                                                /* for `accepts` */
    struct mrj_scope *scope;
} mrj_loop;

/* The item at `index`, or NULL past the end. */
const mrj_value *mrj_loop_item(mrj_run *run, mrj_loop *loop, size_t index);

/* loop.first, loop.index0 and so on. */
mrj_value mrj_loop_attribute(mrj_run *run, mrj_loop *loop, mrj_value name);
