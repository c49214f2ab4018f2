#include "engine/text/jinja/builtins.h"

#include "engine/text/jinja/print.h"

/* Finding a row and binding its arguments costs about as much as this many other steps. */
enum { CALL_STEPS = 8 };

const mrj_builtin *mrj_find_builtin(const mrj_builtin *table, mrj_value name) {
    if (name.kind != MRJ_STRING || name.text.size == 0) return NULL;
    for (; table->name; table++) {
        if (table->name[0] == name.text.data[0] && mrj_is_named(name, table->name)) return table;
    }
    return NULL;
}

const mrj_builtin *mrj_find_method(mrj_value self, mrj_value name) {
    if (self.kind == MRJ_STRING) return mrj_find_builtin(mrj_string_methods, name);
    if (self.kind == MRJ_DICT) return mrj_find_builtin(mrj_dict_methods, name);
    return self.kind == MRJ_LOOP ? mrj_find_builtin(mrj_loop_methods, name) : NULL;
}

static void bind(mrj_run *run, const mrj_builtin *builtin, mrj_call *call) {
    size_t count = 0;
    while (count < MRJ_MAX_PARAMETERS && builtin->parameters[count]) count++;
    if (call->all.positional.count > count) {
        mrj_fail(run, "\"%s\" with more than %zu arguments is not supported", builtin->name, count);
    }
    for (size_t i = 0; i < call->all.positional.count; i++) call->arg[i] = call->all.positional.at[i];
    for (size_t i = 0; i < call->all.named.count; i += 2) {
        mrj_value name = call->all.named.at[i];
        size_t place = call->all.positional.count;
        while (place < count && !mrj_is_named(name, builtin->parameters[place])) place++;
        if (place == count) {
            mrj_fail(run, "\"%s\" with the argument \"%.*s\" is not supported", builtin->name,
                     MRJ_QUOTE(name.text));
        }
        call->arg[place] = call->all.named.at[i + 1];
    }
}

mrj_value mrj_invoke(mrj_run *run, const mrj_builtin *builtin, mrj_value self, mrj_arguments arguments) {
    mrj_call call = {.self = self, .all = arguments, .variant = builtin->variant};
    if (!builtin->parameters[0] || builtin->parameters[0][0] != '*') bind(run, builtin, &call);
    mrj_charge(run, CALL_STEPS);
    mrj_enter(run);
    mrj_value result = builtin->function(run, &call);
    mrj_leave(run);
    return result;
}

mrj_value mrj_filter(mrj_run *run, mrj_value name, mrj_value self, mrj_arguments arguments) {
    const mrj_builtin *filter = mrj_find_builtin(mrj_string_filters, name);
    if (filter) return mrj_invoke(run, filter, mrj_to_string(run, self), arguments);
    filter = mrj_find_builtin(mrj_value_filters, name);
    if (!filter) filter = mrj_find_builtin(mrj_list_filters, name);
    if (filter) return mrj_invoke(run, filter, self, arguments);
    mr_marked text = mrj_need_text(run, name);
    mrj_fail(run, "the filter \"%.*s\" is not supported", MRJ_QUOTE(text));
}

bool mrj_test(mrj_run *run, mrj_value name, mrj_value self, mrj_arguments arguments) {
    const mrj_builtin *test = mrj_find_builtin(mrj_tests, name);
    if (test) return mrj_is_true(mrj_invoke(run, test, self, arguments));
    mr_marked text = mrj_need_text(run, name);
    mrj_fail(run, "the test \"%.*s\" is not supported", MRJ_QUOTE(text));
}
