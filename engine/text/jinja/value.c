#include "engine/text/jinja/value.h"

#include <string.h>

#include "base/alloc.h"

mrj_value mrj_job_string(mrj_run *run, mr_str text) {
    mrj_writer copy = {0};
    mrj_write_as(run, &copy, text, true);
    return mrj_string(mrj_written(&copy));
}

/* ---- Collections ---- */

mrj_value mrj_collection(mrj_run *run, mrj_kind kind, mrj_items items) {
    if (kind != MRJ_NAMESPACE && kind != MRJ_GENERATOR) return (mrj_value){.kind = kind, .items = items};
    mrj_items *shared = mrj_alloc(run, 1, sizeof *shared);
    *shared = items;
    return (mrj_value){.kind = kind, .shared = shared};
}

void mrj_push(mrj_run *run, mrj_items *items, mrj_value value) {
    mrj_charge(run, 1);
    if (!items->at || items->count >= items->capacity) {
        items->capacity = MR_MAX(2, 2 * items->count);
        mrj_value *grown = mrj_alloc(run, items->capacity, sizeof *grown);
        items->at = items->at ? memcpy(grown, items->at, items->count * sizeof *grown) : grown;
    }
    items->at[items->count++] = value;
}

mrj_value *mrj_lookup(mrj_run *run, mrj_items pairs, mrj_value key) {
    mrj_charge(run, pairs.count / 16);
    for (size_t i = 0; i < pairs.count; i += 2) {
        const mrj_value *each = &pairs.at[i];
        if (key.kind == MRJ_STRING && (each->kind != MRJ_STRING || each->text.size != key.text.size))
            continue;
        if (mrj_equal(run, *each, key)) return &pairs.at[i + 1];
    }
    return NULL;
}

void mrj_put(mrj_run *run, mrj_items *pairs, mrj_value key, mrj_value value) {
    mrj_value *found = mrj_lookup(run, *pairs, key);
    if (found) {
        *found = value;
        return;
    }
    mrj_push(run, pairs, key);
    mrj_push(run, pairs, value);
}

mrj_items mrj_pairs(mrj_run *run, mrj_items pairs) {
    mrj_items tuples = {0};
    for (size_t i = 0; i < pairs.count; i += 2) {
        mrj_push(run, &tuples, mrj_collection(run, MRJ_TUPLE, (mrj_items){pairs.at + i, 2, 2}));
    }
    return tuples;
}

mrj_items mrj_iterate(mrj_run *run, mrj_value value) {
    mrj_items items = {0};
    if (mrj_is_array(value)) {
        items = value.items;
    } else if (value.kind == MRJ_GENERATOR) {
        items = *value.shared;
        *value.shared = (mrj_items){0};
    } else if (value.kind == MRJ_DICT) {
        for (size_t i = 0; i < value.items.count; i += 2) mrj_push(run, &items, value.items.at[i]);
    } else if (value.kind == MRJ_STRING) {
        items.capacity = mrj_count_chars(run, value.text);
        items.at = mrj_alloc(run, items.capacity, sizeof *items.at);
        for (size_t at = 0; at < value.text.size;) {
            mrj_push(run, &items, mrj_string(mrj_next_char(value.text, &at).text));
        }
    } else if (value.kind != MRJ_UNDEFINED) {
        mrj_cannot(run, "loop over", value);
    }
    return items;
}

/* ---- Truth and order ---- */

bool mrj_is_true(mrj_value value) {
    if (mrj_is_integer(value)) return value.integer != 0;
    if (value.kind == MRJ_FLOAT) return value.real != 0;
    if (value.kind == MRJ_STRING) return value.text.size > 0;
    if (mrj_is_array(value) || value.kind == MRJ_DICT) return value.items.count > 0;
    return mrj_is_given(value) && value.kind != MRJ_UNDEFINED;
}

/* How many items at the start of both are equal. */
static size_t common_prefix(mrj_run *run, mrj_items a, mrj_items b) {
    size_t same = 0;
    mrj_enter(run);
    while (same < a.count && same < b.count && mrj_equal(run, a.at[same], b.at[same])) same++;
    mrj_leave(run);
    return same;
}

static bool includes_pairs(mrj_run *run, mrj_items all, mrj_items some) {
    bool included = true;
    mrj_enter(run);
    for (size_t i = 0; included && i < some.count; i += 2) {
        const mrj_value *found = mrj_lookup(run, all, some.at[i]);
        included = found && mrj_equal(run, *found, some.at[i + 1]);
    }
    mrj_leave(run);
    return included;
}

bool mrj_equal(mrj_run *run, mrj_value a, mrj_value b) {
    mrj_charge(run, 1);
    if (mrj_is_number(a) && mrj_is_number(b)) return mrj_compare(run, a, b) == 0;
    if (a.kind != b.kind) return false;
    switch (a.kind) {
    case MRJ_STRING: return a.text.size == b.text.size && mrj_compare(run, a, b) == 0;
    case MRJ_LIST:
    case MRJ_TUPLE:
    case MRJ_VIEW:
        return a.items.count == b.items.count && common_prefix(run, a.items, b.items) == a.items.count;
    case MRJ_DICT: return a.items.count == b.items.count && includes_pairs(run, a.items, b.items);
    case MRJ_GENERATOR:
    case MRJ_NAMESPACE: return a.shared == b.shared;
    case MRJ_LOOP: return a.loop == b.loop;
    case MRJ_MACRO: return a.macro == b.macro;
    case MRJ_FUNCTION: return a.builtin == b.builtin && a.self == b.self;
    default: return true;
    }
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_arrays(mrj_run *run, mrj_items a, mrj_items b) {
    size_t same = common_prefix(run, a, b);
    if (same == a.count || same == b.count) return ORDER(a.count, b.count);
    mrj_enter(run);
    int order = mrj_compare(run, a.at[same], b.at[same]);
    mrj_leave(run);
    return order;
}

int mrj_compare(mrj_run *run, mrj_value a, mrj_value b) {
    if (mrj_is_integer(a) && mrj_is_integer(b)) return ORDER(a.integer, b.integer);
    if (mrj_is_number(a) && mrj_is_number(b)) return ORDER(mrj_need_number(run, a), mrj_need_number(run, b));
    if (a.kind == MRJ_STRING && b.kind == MRJ_STRING) {
        size_t size = MR_MIN(a.text.size, b.text.size);
        mrj_charge(run, size / 64);
        int order = memcmp(a.text.data, b.text.data, size);
        return order ? order : ORDER(a.text.size, b.text.size);
    }
    if (a.kind == b.kind && mrj_is_array(a)) return compare_arrays(run, a.items, b.items);
    mrj_fail(run, "cannot compare %s with %s", mrj_kind_name(a), mrj_kind_name(b));
}

/* ---- Kinds ---- */

const char *mrj_kind_name(mrj_value value) {
    static const char *const names[] = {
        [MRJ_ABSENT] = "a missing argument",
        [MRJ_UNDEFINED] = "an undefined value",
        [MRJ_NONE] = "none",
        [MRJ_BOOL] = "a boolean",
        [MRJ_INT] = "an integer",
        [MRJ_FLOAT] = "a float",
        [MRJ_STRING] = "a string",
        [MRJ_LIST] = "a list",
        [MRJ_TUPLE] = "a tuple",
        [MRJ_VIEW] = "a range or a view",
        [MRJ_GENERATOR] = "a generator",
        [MRJ_DICT] = "a dict",
        [MRJ_NAMESPACE] = "a namespace",
        [MRJ_LOOP] = "a loop",
        [MRJ_MACRO] = "a macro",
        [MRJ_FUNCTION] = "a function",
    };
    return names[value.kind];
}

void mrj_cannot(mrj_run *run, const char *action, mrj_value value) {
    if (value.kind == MRJ_UNDEFINED && value.text.size) {
        mrj_fail(run, "cannot %s \"%.*s\", which is undefined", action, MRJ_QUOTE(value.text));
    }
    mrj_fail(run, "cannot %s %s", action, mrj_kind_name(value));
}

int64_t mrj_need_int(mrj_run *run, mrj_value value) {
    if (!mrj_is_integer(value)) mrj_cannot(run, "take an integer from", value);
    return value.integer;
}

double mrj_need_number(mrj_run *run, mrj_value value) {
    if (!mrj_is_number(value)) mrj_cannot(run, "do arithmetic with", value);
    return value.kind == MRJ_FLOAT ? value.real : (double)value.integer;
}

mr_marked mrj_need_text(mrj_run *run, mrj_value value) {
    if (value.kind != MRJ_STRING) mrj_cannot(run, "take a string from", value);
    if (value.is_safe) mrj_fail(run, "working on a string after \"| safe\" is not supported");
    return value.text;
}
