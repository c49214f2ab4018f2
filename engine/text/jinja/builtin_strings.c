/* The methods of strings, and the filters that first make their input a string. */
#include <string.h>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/print.h"

static mrj_value strip(mrj_run *run, const mrj_call *call) {
    mr_marked text = mrj_need_text(run, call->self);
    if (!mrj_is_given(call->arg[0])) return mrj_string(mrj_strip(run, text, NULL, call->variant));
    mr_marked chars = mrj_need_text(run, call->arg[0]);
    return mrj_string(mrj_strip(run, text, &chars, call->variant));
}

static mrj_value change_case(mrj_run *run, const mrj_call *call) {
    return mrj_string(mrj_change_case(run, mrj_need_text(run, call->self), (mrj_case)call->variant));
}

static mrj_value has_affix(mrj_run *run, const mrj_call *call) {
    mrj_value given = call->arg[0];
    mrj_items affixes = given.kind == MRJ_TUPLE ? given.items : (mrj_items){&given, 1, 1};
    mr_marked text = call->self.text;
    for (size_t i = 0; i < affixes.count; i++) {
        mr_marked affix = mrj_need_text(run, affixes.at[i]);
        mrj_charge_bytes(run, affix.size);
        if (affix.size > text.size) continue;
        size_t at = call->variant == MRJ_LEFT ? 0 : text.size - affix.size;
        if (memcmp(text.data + at, affix.data, affix.size) == 0) return mrj_bool(true);
    }
    return mrj_bool(false);
}

static mrj_value find(mrj_run *run, const mrj_call *call) {
    size_t at = mrj_find(run, call->self.text, 0, mrj_need_text(run, call->arg[0]));
    if (at == MRJ_NOT_FOUND) return mrj_int(-1);
    return mrj_int((int64_t)mrj_count_chars(run, mr_marked_slice(call->self.text, 0, at)));
}

/* How many times to split or replace. Absent or negative means with no end. */
static uint64_t times_of(mrj_run *run, mrj_value count) {
    return mrj_is_given(count) ? (uint64_t)mrj_need_int(run, count) : UINT64_MAX;
}

static mrj_items split_at_spaces(mrj_run *run, mr_marked text, uint64_t times) {
    mrj_items words = {0};
    mrj_charge(run, text.size / 4);
    for (text = mrj_strip(run, text, NULL, MRJ_LEFT); text.size > 0; times--) {
        size_t end = times ? 0 : text.size;
        for (size_t at = end; at < text.size && !mrj_is_space(mrj_next_char(text, &at).code);) end = at;
        mrj_push(run, &words, mrj_string(mr_marked_slice(text, 0, end)));
        text = mrj_strip(run, mr_marked_slice(text, end, text.size), NULL, MRJ_LEFT);
    }
    return words;
}

static mrj_value split(mrj_run *run, const mrj_call *call) {
    mr_marked text = mrj_need_text(run, call->self);
    uint64_t times = times_of(run, call->arg[1]);
    if (!mrj_is_given(call->arg[0])) return mrj_collection(run, MRJ_LIST, split_at_spaces(run, text, times));
    mr_marked separator = mrj_need_text(run, call->arg[0]);
    if (separator.size == 0) mrj_fail(run, "cannot split at an empty separator");
    mrj_items parts = {0};
    size_t start = 0;
    for (; times > 0; times--) {
        size_t end = mrj_find(run, text, start, separator);
        if (end == MRJ_NOT_FOUND) break;
        mrj_push(run, &parts, mrj_string(mr_marked_slice(text, start, end)));
        start = end + separator.size;
    }
    mrj_push(run, &parts, mrj_string(mr_marked_slice(text, start, text.size)));
    return mrj_collection(run, MRJ_LIST, parts);
}

enum { AS_METHOD, AS_FILTER };

static mrj_value replace(mrj_run *run, const mrj_call *call) {
    mr_marked text = mrj_need_text(run, call->self);
    bool convert = call->variant == AS_FILTER;
    mr_marked old = mrj_need_text(run, convert ? mrj_to_string(run, call->arg[0]) : call->arg[0]);
    mr_marked new = mrj_need_text(run, convert ? mrj_to_string(run, call->arg[1]) : call->arg[1]);
    mrj_writer out = {0};
    size_t copied = 0, from = 0;
    for (uint64_t times = times_of(run, call->arg[2]); times > 0; times--) {
        size_t at = mrj_find(run, text, from, old);
        if (at == MRJ_NOT_FOUND) break;
        mrj_write(run, &out, mr_marked_slice(text, copied, at));
        mrj_write(run, &out, new);
        copied = from = at + old.size;
        if (from == text.size) {
            if (old.size == 0) break;
        } else if (old.size == 0) {
            mrj_next_char(text, &from); /* an empty string is found once before each character */
        }
    }
    if (out.size == 0) return mrj_string(mr_marked_slice(text, copied, text.size));
    mrj_write(run, &out, mr_marked_slice(text, copied, text.size));
    return mrj_string(mrj_written(&out));
}

static mrj_value join(mrj_run *run, const mrj_call *call) {
    mrj_items items = mrj_iterate(run, call->arg[0]);
    mrj_writer out = {0};
    for (size_t i = 0; i < items.count; i++) {
        if (i > 0) mrj_write(run, &out, mrj_need_text(run, call->self));
        mrj_write(run, &out, mrj_need_text(run, items.at[i]));
    }
    return mrj_string(mrj_written(&out));
}

/* The argument for {}, {0} or {name}. */
static mrj_value format_field(mrj_run *run, const mrj_call *call, mr_marked field, size_t *next) {
    bool is_digit = field.size == 1 && field.data[0] >= '0' && field.data[0] <= '9';
    const mrj_value *found = mrj_lookup(run, call->all.named, mrj_string(field));
    if (field.size == 0 || is_digit) {
        size_t place = is_digit ? (size_t)(field.data[0] - '0') : (*next)++;
        if (place < call->all.positional.count) found = &call->all.positional.at[place];
    }
    if (found) return *found;
    mrj_fail(run, "the format field {%.*s} has no argument, or is not supported", MRJ_QUOTE(field));
}

static mrj_value format(mrj_run *run, const mrj_call *call) {
    mr_marked text = mrj_need_text(run, call->self);
    mrj_writer out = {0};
    for (size_t at = 0, next = 0; at < text.size;) {
        mrj_char c = mrj_next_char(text, &at);
        bool is_brace = c.code == '{' || c.code == '}';
        if (!is_brace || (at < text.size && text.data[at] == c.code)) {
            mrj_write(run, &out, c.text);
            at += is_brace;
            continue;
        }
        size_t end = mrj_find(run, text, at, mr_unmarked(MR_STR("}")));
        if (c.code == '}' || end == MRJ_NOT_FOUND) mrj_fail(run, "a format has a brace without its partner");
        mrj_print(run, &out, format_field(run, call, mr_marked_slice(text, at, end), &next));
        at = end + 1;
    }
    return mrj_string(mrj_written(&out));
}

static bool ends_line(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

static mrj_value indent(mrj_run *run, const mrj_call *call) {
    mr_marked text = mrj_need_text(run, call->self);
    mrj_value margin = call->arg[0].kind == MRJ_ABSENT ? mrj_int(4) : call->arg[0];
    if (margin.kind != MRJ_STRING) margin = mrj_operate(run, MRJ_MULTIPLY, mrj_literal(" "), margin);
    mrj_writer out = {0};
    if (mrj_is_true(call->arg[1])) mrj_write(run, &out, margin.text);
    for (size_t at = 0; at < text.size;) {
        mrj_char c = mrj_next_char(text, &at);
        if (c.code == '\r' && (at == text.size || text.data[at] == '\n')) continue;
        mrj_write_code(run, &out, ends_line(c.code) ? '\n' : c.code, c.from_job);
        if (!ends_line(c.code)) continue;
        size_t ahead = at;
        bool blank = at == text.size || ends_line(mrj_next_char(text, &ahead).code);
        if (!blank || mrj_is_true(call->arg[2])) mrj_write(run, &out, margin.text);
    }
    return mrj_string(mrj_written(&out));
}

static mrj_value as_string(mrj_run *run, const mrj_call *call) {
    (void)run;
    mrj_value string = call->self;
    string.is_safe |= call->variant;
    return string;
}

static mrj_value escape(mrj_run *run, const mrj_call *call) {
    return mrj_escape_html(run, call->self);
}

const mrj_builtin mrj_string_methods[] = {
    {"capitalize", change_case, MRJ_CAPITALIZE, {0}},
    {"endswith", has_affix, MRJ_RIGHT, {"suffix"}},
    {"find", find, 0, {"sub"}},
    {"format", format, 0, {"*"}},
    {"join", join, 0, {"iterable"}},
    {"lower", change_case, MRJ_LOWER, {0}},
    {"lstrip", strip, MRJ_LEFT, {"chars"}},
    {"replace", replace, AS_METHOD, {"old", "new", "count"}},
    {"rstrip", strip, MRJ_RIGHT, {"chars"}},
    {"split", split, 0, {"sep", "maxsplit"}},
    {"startswith", has_affix, MRJ_LEFT, {"prefix"}},
    {"strip", strip, MRJ_BOTH, {"chars"}},
    {"title", change_case, MRJ_TITLE, {0}},
    {"upper", change_case, MRJ_UPPER, {0}},
    {0},
};

const mrj_builtin mrj_string_filters[] = {
    {"capitalize", change_case, MRJ_CAPITALIZE, {0}},
    {"e", escape, 0, {0}},
    {"escape", escape, 0, {0}},
    {"indent", indent, 0, {"width", "first", "blank"}},
    {"lower", change_case, MRJ_LOWER, {0}},
    {"replace", replace, AS_FILTER, {"old", "new", "count"}},
    {"safe", as_string, true, {0}},
    {"string", as_string, false, {0}},
    {"title", change_case, MRJ_TITLE_WORDS, {0}},
    {"trim", strip, MRJ_BOTH, {"chars"}},
    {"upper", change_case, MRJ_UPPER, {0}},
    {0},
};
