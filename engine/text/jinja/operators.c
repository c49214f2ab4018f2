#include "engine/text/jinja/operators.h"

#include <math.h>

#include "engine/text/jinja/print.h"

/* ---- Numbers ---- */

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent > 0; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result)) return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
    }
    return false;
}

static bool integers_overflow(mrj_operator op, int64_t a, int64_t b, int64_t *result) {
    if (op == MRJ_ADD) return __builtin_add_overflow(a, b, result);
    if (op == MRJ_SUBTRACT) return __builtin_sub_overflow(a, b, result);
    if (op == MRJ_MULTIPLY) return __builtin_mul_overflow(a, b, result);
    if (op == MRJ_POWER) return power_overflows(a, b, result);
    if (b == 0 || (a == INT64_MIN && b == -1)) return true;
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    *result = op == MRJ_FLOOR_DIVIDE ? a / b - rounded_up : a % b + (rounded_up ? b : 0);
    return false;
}

static double operate_on_floats(mrj_run *run, mrj_operator op, double a, double b) {
    switch (op) {
    case MRJ_ADD: return a + b;
    case MRJ_SUBTRACT: return a - b;
    case MRJ_MULTIPLY: return a * b;
    case MRJ_DIVIDE: return a / b;
    case MRJ_POWER: mrj_fail(run, "** with a float or a negative exponent is not supported");
    default: break;
    }
    double rest = fmod(a, b);
    if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
    if (op == MRJ_MODULO) return copysign(rest, b);
    return copysign(round((a - rest) / b), a / b);
}

static mrj_value operate_on_numbers(mrj_run *run, mrj_operator op, mrj_value a, mrj_value b) {
    double x = mrj_need_number(run, a), y = mrj_need_number(run, b);
    if (y == 0 && op >= MRJ_DIVIDE && op <= MRJ_MODULO) mrj_fail(run, "cannot divide by zero");
    mrj_value result = mrj_int(0);
    bool overflow = false;
    if (mrj_is_integer(a) && mrj_is_integer(b) && op != MRJ_DIVIDE && !(op == MRJ_POWER && y < 0)) {
        overflow = integers_overflow(op, a.integer, b.integer, &result.integer);
    } else {
        result = mrj_float(operate_on_floats(run, op, x, y));
        overflow = !isfinite(result.real);
    }
    if (overflow) mrj_fail(run, "a number past 64 bits is not supported");
    result.from_job = a.from_job || b.from_job;
    return result;
}

/* ---- Strings and arrays ---- */

static mrj_value add_strings(mrj_run *run, mrj_value a, mr_marked b) {
    mrj_writer *origin = a.text_origin;
    if (!origin || origin->size != a.text.size) {
        origin = mrj_alloc(run, 1, sizeof *origin);
        mrj_write(run, origin, a.text);
    }
    mrj_write(run, origin, b);
    return (mrj_value){.kind = MRJ_STRING, .text = mrj_written(origin), .text_origin = origin};
}

static void push_all(mrj_run *run, mrj_items *to, mrj_items items) {
    for (size_t i = 0; i < items.count; i++) mrj_push(run, to, items.at[i]);
}

static mrj_value add_arrays(mrj_run *run, mrj_value a, mrj_items b) {
    mrj_items *origin = a.items_origin;
    if (!origin || origin->count != a.items.count) {
        origin = mrj_alloc(run, 1, sizeof *origin);
        push_all(run, origin, a.items);
    }
    push_all(run, origin, b);
    return (mrj_value){.kind = a.kind, .items = *origin, .items_origin = origin};
}

static bool is_sequence(mrj_value value) {
    return value.kind == MRJ_STRING || value.kind == MRJ_LIST || value.kind == MRJ_TUPLE;
}

static mrj_value add_sequences(mrj_run *run, mrj_value a, mrj_value b) {
    if (b.kind == MRJ_UNDEFINED) mrj_cannot(run, "add", b);
    if (a.kind != b.kind) mrj_fail(run, "cannot add %s to %s", mrj_kind_name(b), mrj_kind_name(a));
    if (a.kind != MRJ_STRING) return add_arrays(run, a, b.items);
    if (!a.is_safe && !b.is_safe) return add_strings(run, a, b.text);
    mrj_value left = mrj_escape_html(run, a);
    mrj_value sum = add_strings(run, left, mrj_escape_html(run, b).text);
    sum.is_safe = true;
    return sum;
}

static mrj_value repeat(mrj_run *run, mrj_value value, int64_t times) {
    if (!mrj_is_true(value)) return value;
    if (value.kind == MRJ_STRING) {
        mrj_writer out = {0};
        for (int64_t i = 0; i < times; i++) mrj_write(run, &out, mrj_need_text(run, value));
        return mrj_string(mrj_written(&out));
    }
    mrj_items items = {0};
    for (int64_t i = 0; i < times; i++) push_all(run, &items, value.items);
    return mrj_collection(run, value.kind, items);
}

static bool contains(mrj_run *run, mrj_value whole, mrj_value part) {
    if (whole.kind == MRJ_STRING)
        return mrj_find(run, whole.text, 0, mrj_need_text(run, part)) != MRJ_NOT_FOUND;
    if (whole.kind == MRJ_DICT) return mrj_lookup(run, whole.items, part) != NULL;
    mrj_items items = mrj_iterate(run, whole);
    for (size_t i = 0; i < items.count; i++) {
        if (!mrj_equal(run, items.at[i], part)) continue;
        if (whole.kind == MRJ_GENERATOR)
            *whole.shared = (mrj_items){items.at + i + 1, items.count - i - 1, 0};
        return true;
    }
    return false;
}

static mrj_value calculate(mrj_run *run, mrj_operator op, mrj_value a, mrj_value b) {
    if (op == MRJ_ADD && is_sequence(a)) return add_sequences(run, a, b);
    if (op == MRJ_MULTIPLY && is_sequence(a)) return repeat(run, a, mrj_need_int(run, b));
    if (op == MRJ_MULTIPLY && is_sequence(b)) return repeat(run, b, mrj_need_int(run, a));
    if (op == MRJ_MODULO && a.kind == MRJ_STRING)
        mrj_fail(run, "formatting a string with %% is not supported");
    return operate_on_numbers(run, op, a, b);
}

mrj_value mrj_operate(mrj_run *run, mrj_operator op, mrj_value a, mrj_value b) {
    switch (op) {
    case MRJ_CONCATENATE: a = mrj_to_string(run, a); return add_strings(run, a, mrj_to_string(run, b).text);
    case MRJ_EQUAL: return mrj_bool(mrj_equal(run, a, b));
    case MRJ_NOT_EQUAL: return mrj_bool(!mrj_equal(run, a, b));
    case MRJ_LESS: return mrj_bool(mrj_compare(run, a, b) < 0);
    case MRJ_LESS_OR_EQUAL: return mrj_bool(mrj_compare(run, a, b) <= 0);
    case MRJ_GREATER: return mrj_bool(mrj_compare(run, a, b) > 0);
    case MRJ_GREATER_OR_EQUAL: return mrj_bool(mrj_compare(run, a, b) >= 0);
    case MRJ_IN: return mrj_bool(contains(run, b, a));
    case MRJ_NOT_IN: return mrj_bool(!contains(run, b, a));
    default: return calculate(run, op, a, b);
    }
}
