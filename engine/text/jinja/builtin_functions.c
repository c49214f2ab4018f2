/* The global functions, and the methods of dicts and loops. */
#include <string.h>
#include <time.h>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/loop.h"
#include "engine/text/jinja/print.h"

/* ---- Functions ---- */

static mrj_value range(mrj_run *run, const mrj_call *call) {
    bool has_start = call->arg[1].kind != MRJ_ABSENT;
    mrj_value number = mrj_int(has_start ? mrj_need_int(run, call->arg[0]) : 0);
    int64_t stop = mrj_need_int(run, call->arg[has_start]);
    int64_t step = call->arg[2].kind == MRJ_ABSENT ? 1 : mrj_need_int(run, call->arg[2]);
    if (step == 0) mrj_fail(run, "a range's step cannot be zero");
    number.from_job = call->arg[0].from_job || call->arg[1].from_job || call->arg[2].from_job;
    mrj_items numbers = {0};
    while (step > 0 ? number.integer < stop : number.integer > stop) {
        mrj_push(run, &numbers, number);
        if (__builtin_add_overflow(number.integer, step, &number.integer)) break;
    }
    return mrj_collection(run, MRJ_VIEW, numbers);
}

static void put_all(mrj_run *run, mrj_items *to, mrj_items pairs) {
    for (size_t i = 0; i < pairs.count; i += 2) mrj_put(run, to, pairs.at[i], pairs.at[i + 1]);
}

static mrj_value make_mapping(mrj_run *run, const mrj_call *call) {
    mrj_items pairs = {0};
    for (size_t i = 0; i < call->all.positional.count; i++) {
        mrj_value dict = call->all.positional.at[i];
        if (i > 0 || dict.kind != MRJ_DICT) mrj_cannot(run, "fill a dict or a namespace from", dict);
        put_all(run, &pairs, dict.items);
    }
    put_all(run, &pairs, call->all.named);
    return mrj_collection(run, (mrj_kind)call->variant, pairs);
}

static mrj_value raise_exception(mrj_run *run, const mrj_call *call) {
    mr_marked message = mrj_to_string(run, call->arg[0]).text;
    mr_error_set(run->err, MR_BAD_JOB, "the model's chat template refuses these messages: %.*s",
                 (int)message.size, message.data);
    mrj_escape(run);
}

static mrj_value strftime_now(mrj_run *run, const mrj_call *call) {
    mr_marked format = mrj_need_text(run, call->arg[0]);
    mrj_writer out = {0};
    for (size_t at = 0; at < format.size;) {
        mrj_char c = mrj_next_char(format, &at);
        if (c.code != '%') {
            mrj_write(run, &out, c.text);
            continue;
        }
        size_t start = at - 1;
        at += at < format.size && format.data[at] == '-';
        if (at == format.size || !format.data[at] || !strchr("aAbBdDeFHIjmMpRSTuwyY%", format.data[at])) {
            mrj_fail(run, "the date format \"%.*s\" is not supported", MRJ_QUOTE(format));
        }
        mr_marked field = mr_marked_slice(format, start, ++at);
        char directive[sizeof "%-d"] = "", text[32];
        memcpy(directive, field.data, field.size);
        mrj_write_as(run, &out, (mr_str){text, strftime(text, sizeof text, directive, &run->now)},
                     mrj_has_marks(field));
    }
    return mrj_string(mrj_written(&out));
}

const mrj_builtin mrj_functions[] = {
    {"dict", make_mapping, MRJ_DICT, {"*"}},
    {"namespace", make_mapping, MRJ_NAMESPACE, {"*"}},
    {"raise_exception", raise_exception, 0, {"message"}},
    {"range", range, 0, {"start", "stop", "step"}},
    {"strftime_now", strftime_now, 0, {"format"}},
    {0},
};

/* ---- Methods ---- */

static mrj_value get(mrj_run *run, const mrj_call *call) {
    const mrj_value *found = mrj_lookup(run, call->self.items, call->arg[0]);
    if (found) return *found;
    return call->arg[1].kind == MRJ_ABSENT ? mrj_none() : call->arg[1];
}

enum { KEYS, VALUES, PAIRS };

static mrj_value view(mrj_run *run, const mrj_call *call) {
    mrj_items pairs = call->self.items, half = {0};
    if (call->variant == PAIRS) return mrj_collection(run, MRJ_VIEW, mrj_pairs(run, pairs));
    for (size_t i = (size_t)call->variant; i < pairs.count; i += 2) mrj_push(run, &half, pairs.at[i]);
    return mrj_collection(run, MRJ_VIEW, half);
}

const mrj_builtin mrj_dict_methods[] = {
    {"get", get, 0, {"key", "default"}},
    {"items", view, PAIRS, {0}},
    {"keys", view, KEYS, {0}},
    {"values", view, VALUES, {0}},
    {0},
};

static mrj_value cycle(mrj_run *run, const mrj_call *call) {
    mrj_items choices = call->all.positional;
    if (choices.count == 0) mrj_fail(run, "loop.cycle needs an argument");
    return choices.at[call->self.loop->index % choices.count];
}

const mrj_builtin mrj_loop_methods[] = {
    {"cycle", cycle, 0, {"*"}},
    {0},
};
