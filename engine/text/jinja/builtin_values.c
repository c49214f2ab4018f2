/* The filters that take any value, and the tests. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/print.h"

/* ---- Filters ---- */

static mrj_value or_default(mrj_run *run, const mrj_call *call) {
    (void)run;
    bool missing =
        call->self.kind == MRJ_UNDEFINED || (mrj_is_true(call->arg[1]) && !mrj_is_true(call->self));
    if (!missing) return call->self;
    return call->arg[0].kind == MRJ_ABSENT ? mrj_literal("") : call->arg[0];
}

static mrj_value tojson(mrj_run *run, const mrj_call *call) {
    mrj_value indent = call->arg[1], separators = call->arg[2];
    mrj_json_style style = {
        .ascii_only = mrj_is_true(call->arg[0]),
        .sort_keys = mrj_is_true(call->arg[3]),
        .multiline = mrj_is_given(indent),
        .item_separator = mrj_literal(mrj_is_given(indent) ? "," : ", ").text,
        .key_separator = mrj_literal(": ").text,
    };
    if (mrj_is_integer(indent)) indent = mrj_operate(run, MRJ_MULTIPLY, mrj_literal(" "), indent);
    if (style.multiline) style.indent = mrj_need_text(run, indent);
    if (mrj_is_given(separators)) {
        mrj_items both = mrj_iterate(run, separators);
        if (both.count != 2) mrj_fail(run, "tojson needs two separators");
        style.item_separator = mrj_need_text(run, both.at[0]);
        style.key_separator = mrj_need_text(run, both.at[1]);
    }
    mrj_writer out = {0};
    mrj_print_json(run, &out, call->self, &style);
    return mrj_string(mrj_written(&out));
}

/* A decimal number in ASCII, or none. */
static mrj_value parse_number(mrj_run *run, mr_marked text) {
    text = mrj_strip(run, text, NULL, MRJ_BOTH);
    mrj_charge_bytes(run, text.size);
    char *digits = memcpy(mrj_alloc(run, text.size + 1, 1), text.data, text.size), *end = NULL;
    if (text.size == 0 || strspn(digits, "0123456789+-.eE") < text.size) return mrj_none();
    errno = 0;
    mrj_value number = mrj_int(strtoll(digits, &end, 10));
    if (*end || errno) number = mrj_float(strtod(digits, &end));
    number.from_job = mrj_has_marks(text);
    return *end ? mrj_none() : number;
}

static mrj_value to_number(mrj_run *run, const mrj_call *call) {
    bool to_float = call->variant == MRJ_FLOAT;
    if (call->self.kind == MRJ_UNDEFINED) mrj_cannot(run, "make a number of", call->self);
    mrj_value from = call->self.kind == MRJ_STRING ? parse_number(run, call->self.text) : call->self;
    if (!mrj_is_number(from)) {
        if (call->arg[0].kind != MRJ_ABSENT) return call->arg[0];
        from = mrj_int(0);
    }
    double real = mrj_need_number(run, from);
    if (from.kind == MRJ_FLOAT && fabs(real) >= (to_float ? INFINITY : 0x1p63)) {
        mrj_fail(run, "a number past 64 bits is not supported");
    }
    mrj_value number = mrj_float(real);
    if (!to_float) number = mrj_int(from.kind == MRJ_FLOAT ? (int64_t)real : from.integer);
    number.from_job = from.from_job;
    return number;
}

static mrj_value absolute(mrj_run *run, const mrj_call *call) {
    return mrj_operate(run, MRJ_MULTIPLY, call->self,
                       mrj_int(signbit(mrj_need_number(run, call->self)) ? -1 : 1));
}

const mrj_builtin mrj_value_filters[] = {
    {"abs", absolute, 0, {0}},
    {"d", or_default, 0, {"default_value", "boolean"}},
    {"default", or_default, 0, {"default_value", "boolean"}},
    {"float", to_number, MRJ_FLOAT, {"default"}},
    {"int", to_number, MRJ_INT, {"default"}},
    {"tojson", tojson, 0, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {0},
};

/* ---- Tests ---- */

#define KIND(name) (1 << MRJ_##name)
#define SEQUENCES (KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(VIEW) | KIND(DICT))

static mrj_value is_of_kind(mrj_run *run, const mrj_call *call) {
    (void)run;
    return mrj_bool(call->variant & (1 << call->self.kind));
}

static mrj_value is_bool(mrj_run *run, const mrj_call *call) {
    (void)run;
    return mrj_bool(call->self.kind == MRJ_BOOL && call->self.integer == call->variant);
}

static mrj_value is_same(mrj_run *run, const mrj_call *call) {
    mrj_value other = call->arg[0];
    if (other.kind != MRJ_BOOL && other.kind != MRJ_NONE) {
        mrj_fail(run, "\"sameas\" with %s is not supported", mrj_kind_name(other));
    }
    return mrj_bool(call->self.kind == other.kind && mrj_equal(run, call->self, other));
}

static mrj_value is_related(mrj_run *run, const mrj_call *call) {
    if (call->arg[0].kind == MRJ_ABSENT) mrj_cannot(run, "compare with", call->arg[0]);
    return mrj_operate(run, (mrj_operator)call->variant, call->self, call->arg[0]);
}

static mrj_value has_parity(mrj_run *run, const mrj_call *call) {
    return mrj_bool(
        mrj_equal(run, mrj_operate(run, MRJ_MODULO, call->self, mrj_int(2)), mrj_int(call->variant)));
}

static mrj_value is_divisible(mrj_run *run, const mrj_call *call) {
    return mrj_bool(!mrj_is_true(mrj_operate(run, MRJ_MODULO, call->self, call->arg[0])));
}

const mrj_builtin mrj_tests[] = {
    {"defined", is_of_kind, ~KIND(UNDEFINED), {0}},
    {"undefined", is_of_kind, KIND(UNDEFINED), {0}},
    {"none", is_of_kind, KIND(NONE), {0}},
    {"boolean", is_of_kind, KIND(BOOL), {0}},
    {"integer", is_of_kind, KIND(INT), {0}},
    {"float", is_of_kind, KIND(FLOAT), {0}},
    {"number", is_of_kind, KIND(BOOL) | KIND(INT) | KIND(FLOAT), {0}},
    {"string", is_of_kind, KIND(STRING), {0}},
    {"mapping", is_of_kind, KIND(DICT), {0}},
    {"sequence", is_of_kind, SEQUENCES, {0}},
    {"iterable", is_of_kind, SEQUENCES | KIND(GENERATOR) | KIND(LOOP), {0}},
    {"callable", is_of_kind, KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION), {0}},
    {"true", is_bool, true, {0}},
    {"false", is_bool, false, {0}},
    {"sameas", is_same, 0, {"other"}},
    {"even", has_parity, 0, {0}},
    {"odd", has_parity, 1, {0}},
    {"divisibleby", is_divisible, 0, {"num"}},
    {"in", is_related, MRJ_IN, {"seq"}},
    {"==", is_related, MRJ_EQUAL, {"other"}},
    {"eq", is_related, MRJ_EQUAL, {"other"}},
    {"equalto", is_related, MRJ_EQUAL, {"other"}},
    {"!=", is_related, MRJ_NOT_EQUAL, {"other"}},
    {"ne", is_related, MRJ_NOT_EQUAL, {"other"}},
    {"<", is_related, MRJ_LESS, {"other"}},
    {"lt", is_related, MRJ_LESS, {"other"}},
    {"lessthan", is_related, MRJ_LESS, {"other"}},
    {"<=", is_related, MRJ_LESS_OR_EQUAL, {"other"}},
    {"le", is_related, MRJ_LESS_OR_EQUAL, {"other"}},
    {">", is_related, MRJ_GREATER, {"other"}},
    {"gt", is_related, MRJ_GREATER, {"other"}},
    {"greaterthan", is_related, MRJ_GREATER, {"other"}},
    {">=", is_related, MRJ_GREATER_OR_EQUAL, {"other"}},
    {"ge", is_related, MRJ_GREATER_OR_EQUAL, {"other"}},
    {0},
};
