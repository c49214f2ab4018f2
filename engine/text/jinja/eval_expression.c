#include "engine/text/jinja/access.h"
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/eval.h"

/* ---- Calls ---- */

/* Most calls have so few arguments that they fit on the stack. */
enum { STACK_ARGUMENTS = 4 };

static mrj_items evaluate_list(mrj_run *run, mrj_scope *scope, const mrj_node *list, mrj_items items) {
    for (; list; list = list->next) mrj_push(run, &items, mrj_evaluate(run, scope, list));
    return items;
}

static void bind_parameters(mrj_run *run, mrj_scope *scope, const mrj_node *macro, mrj_arguments arguments) {
    size_t n_positional = 0, n_named = 0;
    for (const mrj_node *parameter = macro->a; parameter; parameter = parameter->next) {
        const mrj_value *given = NULL;
        if (n_positional < arguments.positional.count) {
            given = &arguments.positional.at[n_positional++];
        } else {
            given = mrj_lookup(run, arguments.named, parameter->value);
            n_named += given != NULL;
        }
        mrj_value value = given ? *given : mrj_undefined(parameter->value.text);
        if (!given && parameter->a) value = mrj_evaluate(run, scope, parameter->a);
        mrj_put(run, &scope->variables, parameter->value, value);
    }
    if (n_positional < arguments.positional.count || 2 * n_named < arguments.named.count) {
        mrj_fail(run, "the macro \"%.*s\" was given an argument that it does not take",
                 MRJ_QUOTE(macro->value.text));
    }
}

static mrj_value call_value(mrj_run *run, mrj_value callee, mrj_arguments arguments) {
    if (callee.kind == MRJ_FUNCTION) {
        return mrj_invoke(run, callee.builtin, callee.self ? *callee.self : mrj_none(), arguments);
    }
    if (callee.kind == MRJ_UNDEFINED && callee.text.size > 0) {
        mrj_fail(run, "the function or method \"%.*s\" is not supported", MRJ_QUOTE(callee.text));
    }
    if (callee.kind != MRJ_MACRO) mrj_cannot(run, "call", callee);
    mrj_scope *scope = mrj_scope_begin(run, callee.closure);
    bind_parameters(run, scope, callee.macro, arguments);
    mr_marked text = mrj_render(run, scope, callee.macro->b);
    mrj_scope_end(run, scope);
    return mrj_string(text);
}

/* A call, a filter or a test. */
static mrj_value evaluate_call(mrj_run *run, mrj_scope *scope, const mrj_node *node) {
    bool of_attribute = node->kind == MRJ_NODE_CALL && node->a->kind == MRJ_NODE_ATTRIBUTE;
    mrj_value self = mrj_evaluate(run, scope, of_attribute ? node->a->a : node->a);
    mrj_value positional[STACK_ARGUMENTS], named[STACK_ARGUMENTS];
    mrj_arguments arguments;
    arguments.positional = evaluate_list(run, scope, node->b, (mrj_items){positional, 0, STACK_ARGUMENTS});
    arguments.named = evaluate_list(run, scope, node->c, (mrj_items){named, 0, STACK_ARGUMENTS});
    if (node->kind == MRJ_NODE_FILTER) return mrj_filter(run, node->value, self, arguments);
    if (node->kind == MRJ_NODE_TEST) return mrj_bool(mrj_test(run, node->value, self, arguments));
    if (!of_attribute) return call_value(run, self, arguments);
    const mrj_builtin *method = mrj_find_method(self, node->a->value); /* unlike mrj_attribute, no memory */
    if (method) return mrj_invoke(run, method, self, arguments);
    return call_value(run, mrj_attribute(run, self, node->a->value), arguments);
}

/* ---- Other expressions ---- */

static mrj_value evaluate_dict(mrj_run *run, mrj_scope *scope, const mrj_node *node) {
    mrj_items pairs = {0};
    for (const mrj_node *each = node->a; each; each = each->next->next) {
        mrj_value key = mrj_evaluate(run, scope, each);
        mrj_put(run, &pairs, key, mrj_evaluate(run, scope, each->next));
    }
    return mrj_collection(run, MRJ_DICT, pairs);
}

static mrj_value evaluate_capture(mrj_run *run, mrj_scope *outer, const mrj_node *node) {
    mrj_scope *scope = mrj_scope_begin(run, outer);
    mr_marked text = mrj_render(run, scope, node->a);
    mrj_scope_end(run, scope);
    return mrj_string(text);
}

static mrj_value evaluate_slice(mrj_run *run, mrj_scope *scope, const mrj_node *node, mrj_value of) {
    mrj_value start = node->b ? mrj_evaluate(run, scope, node->b) : mrj_none();
    mrj_value stop = node->c ? mrj_evaluate(run, scope, node->c) : mrj_none();
    return mrj_slice(run, of, start, stop, node->d ? mrj_evaluate(run, scope, node->d) : mrj_none());
}

static bool evaluate_chain(mrj_run *run, mrj_scope *scope, const mrj_node *links, mrj_value left) {
    for (; links; links = links->next) {
        mrj_value right = mrj_evaluate(run, scope, links->a);
        if (!mrj_is_true(mrj_operate(run, links->op, left, right))) return false;
        left = right;
    }
    return true;
}

/* The nodes that begin by evaluating their `a`. */
static mrj_value evaluate_operation(mrj_run *run, mrj_scope *scope, const mrj_node *node) {
    mrj_value a = mrj_evaluate(run, scope, node->a);
    switch (node->kind) {
    case MRJ_NODE_ATTRIBUTE: return mrj_attribute(run, a, node->value);
    case MRJ_NODE_ITEM: return mrj_item(run, a, mrj_evaluate(run, scope, node->b));
    case MRJ_NODE_SLICE: return evaluate_slice(run, scope, node, a);
    case MRJ_NODE_BINARY: return mrj_operate(run, node->op, a, mrj_evaluate(run, scope, node->b));
    case MRJ_NODE_COMPARE: return mrj_bool(evaluate_chain(run, scope, node->b, a));
    case MRJ_NODE_SIGN:
        if (!mrj_is_number(a)) mrj_cannot(run, "give a sign to", a);
        return mrj_operate(run, MRJ_MULTIPLY, a, node->value);
    case MRJ_NODE_NOT: return mrj_bool(!mrj_is_true(a));
    case MRJ_NODE_AND: return mrj_is_true(a) ? mrj_evaluate(run, scope, node->b) : a;
    case MRJ_NODE_OR: return mrj_is_true(a) ? a : mrj_evaluate(run, scope, node->b);
    default: break;
    }
    const mrj_node *chosen = mrj_is_true(a) ? node->b : node->c;
    return chosen ? mrj_evaluate(run, scope, chosen) : mrj_undefined((mr_marked){0});
}

static mrj_value evaluate_node(mrj_run *run, mrj_scope *scope, const mrj_node *node) {
    switch (node->kind) {
    case MRJ_NODE_LITERAL: return node->value;
    case MRJ_NODE_NAME: return mrj_scope_get(run, scope, node->value);
    case MRJ_NODE_LIST:
        return mrj_collection(run, MRJ_LIST, evaluate_list(run, scope, node->a, (mrj_items){0}));
    case MRJ_NODE_TUPLE:
        return mrj_collection(run, MRJ_TUPLE, evaluate_list(run, scope, node->a, (mrj_items){0}));
    case MRJ_NODE_DICT: return evaluate_dict(run, scope, node);
    case MRJ_NODE_CAPTURE: return evaluate_capture(run, scope, node);
    case MRJ_NODE_CALL:
    case MRJ_NODE_FILTER:
    case MRJ_NODE_TEST: return evaluate_call(run, scope, node);
    default: return evaluate_operation(run, scope, node);
    }
}

mrj_value mrj_evaluate(mrj_run *run, mrj_scope *scope, const mrj_node *expression) {
    run->line = expression->line;
    mrj_enter(run);
    mrj_value value = evaluate_node(run, scope, expression);
    mrj_leave(run);
    return value;
}
