#include "engine/text/jinja/scope.h"

#include "engine/text/jinja/builtins.h"

mrj_scope *mrj_scope_begin(mrj_run *run, mrj_scope *outer) {
    mrj_scope *scope = run->spare_scopes ? run->spare_scopes : mrj_alloc(run, 1, sizeof *scope);
    run->spare_scopes = scope->outer;
    scope->outer = outer;
    scope->variables.count = 0;
    return scope;
}

void mrj_scope_end(mrj_run *run, mrj_scope *scope) {
    if (scope->is_kept) return;
    scope->outer = run->spare_scopes;
    run->spare_scopes = scope;
}

mrj_scope *mrj_scope_keep(mrj_scope *scope) {
    for (mrj_scope *each = scope; each && !each->is_kept; each = each->outer) each->is_kept = true;
    return scope;
}

mrj_value mrj_scope_get(mrj_run *run, const mrj_scope *scope, mrj_value name) {
    for (; scope; scope = scope->outer) {
        const mrj_value *found = mrj_lookup(run, scope->variables, name);
        if (found) return *found;
        mrj_charge(run, 1);
    }
    const mrj_builtin *function = mrj_find_builtin(mrj_functions, name);
    return function ? (mrj_value){.kind = MRJ_FUNCTION, .builtin = function} : mrj_undefined(name.text);
}
