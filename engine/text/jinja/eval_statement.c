#include "engine/text/jinja/eval.h"
#include "engine/text/jinja/loop.h"
#include "engine/text/jinja/print.h"

typedef enum { GO_ON, BREAK, CONTINUE } flow;

static flow execute_all(mrj_run *run, mrj_scope *scope, const mrj_node *statements, mrj_writer *out);

static void assign(mrj_run *run, mrj_scope *scope, const mrj_node *target, mrj_value value) {
    if (target->kind == MRJ_NODE_NAME) {
        mrj_put(run, &scope->variables, target->value, value);
    } else if (target->kind == MRJ_NODE_ATTRIBUTE) {
        mrj_value owner = mrj_evaluate(run, scope, target->a);
        if (owner.kind != MRJ_NAMESPACE) mrj_cannot(run, "set an attribute of", owner);
        mrj_put(run, owner.shared, target->value, value);
    } else {
        mrj_items items = mrj_iterate(run, value);
        const mrj_node *each = target->a;
        size_t taken = 0;
        mrj_enter(run);
        for (; each && taken < items.count; each = each->next) assign(run, scope, each, items.at[taken++]);
        mrj_leave(run);
        if (each || taken < items.count)
            mrj_fail(run, "there are not as many names as the %zu values", items.count);
    }
}

static bool passes_condition(mrj_run *run, const mrj_loop *loop, mrj_value item) {
    mrj_scope *scope = mrj_scope_begin(run, loop->scope);
    assign(run, scope, loop->node->a, item);
    bool passes = mrj_is_true(mrj_evaluate(run, scope, loop->node->c));
    mrj_scope_end(run, scope);
    return passes;
}

static flow execute_for(mrj_run *run, mrj_scope *outer, const mrj_node *node, mrj_writer *out) {
    mrj_loop *loop = mrj_alloc(run, 1, sizeof *loop);
    loop->source = mrj_iterate(run, mrj_evaluate(run, outer, node->b));
    if (node->c) {
        loop->accepts = passes_condition;
        loop->node = node;
        loop->scope = mrj_scope_keep(outer);
    }
    bool finished_a_turn = false; /* Jinja runs `else` unless some turn reached the end of the body */
    flow next = GO_ON;
    for (size_t index = 0; next != BREAK; index++) {
        const mrj_value *item = mrj_loop_item(run, loop, index);
        if (!item) break;
        loop->index = index;
        mrj_scope *scope = mrj_scope_begin(run, outer);
        assign(run, scope, node->a, *item);
        mrj_put(run, &scope->variables, mrj_literal("loop"), (mrj_value){.kind = MRJ_LOOP, .loop = loop});
        next = execute_all(run, scope, node->d, out);
        finished_a_turn |= next == GO_ON;
        mrj_scope_end(run, scope);
    }
    if (finished_a_turn) return GO_ON;
    mrj_scope *scope = mrj_scope_begin(run, outer);
    next = execute_all(run, scope, node->e, out);
    mrj_scope_end(run, scope);
    return next;
}

/* A long row of `elif` is walked, so that it does not count as nesting. */
static const mrj_node *choose_branch(mrj_run *run, mrj_scope *scope, const mrj_node *node) {
    while (!mrj_is_true(mrj_evaluate(run, scope, node->a))) {
        node = node->c;
        if (!node || node->kind != MRJ_NODE_IF || node->next) return node;
    }
    return node->b;
}

static flow execute(mrj_run *run, mrj_scope *scope, const mrj_node *node, mrj_writer *out) {
    switch (node->kind) {
    case MRJ_NODE_IF: return execute_all(run, scope, choose_branch(run, scope, node), out);
    case MRJ_NODE_FOR: return execute_for(run, scope, node, out);
    case MRJ_NODE_BREAK: return BREAK;
    case MRJ_NODE_CONTINUE: return CONTINUE;
    case MRJ_NODE_SET: assign(run, scope, node->a, mrj_evaluate(run, scope, node->b)); break;
    case MRJ_NODE_MACRO:
        mrj_put(run, &scope->variables, node->value,
                (mrj_value){.kind = MRJ_MACRO, .macro = node, .closure = mrj_scope_keep(scope)});
        break;
    default: mrj_print(run, out, mrj_evaluate(run, scope, node->a));
    }
    return GO_ON;
}

static flow execute_all(mrj_run *run, mrj_scope *scope, const mrj_node *statements, mrj_writer *out) {
    flow next = GO_ON;
    mrj_enter(run);
    for (; statements && next == GO_ON; statements = statements->next)
        next = execute(run, scope, statements, out);
    mrj_leave(run);
    return next;
}

mr_marked mrj_render(mrj_run *run, mrj_scope *scope, const mrj_node *statements) {
    mrj_writer out = {0};
    execute_all(run, scope, statements, &out);
    return mrj_written(&out);
}
