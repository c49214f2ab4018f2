/* The filters on collections. */
#include "engine/text/jinja/access.h"
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/print.h"
#include "engine/text/jinja/sort.h"

/* An item's part by a path such as "function.name" or "0", or the item itself with no path. */
static mrj_value follow(mrj_run *run, mrj_value item, mrj_value path) {
    if (!mrj_is_given(path)) return item;
    if (path.kind != MRJ_STRING) return mrj_item(run, item, path);
    for (size_t start = 0, end = 0; start <= path.text.size; start = end + 1) {
        end = mrj_find(run, path.text, start, mr_unmarked(MR_STR(".")));
        if (end == MRJ_NOT_FOUND) end = path.text.size;
        mrj_value key = mrj_string(mr_marked_slice(path.text, start, end));
        if (end > start && key.text.data[0] >= '0' && key.text.data[0] <= '9') {
            key = mrj_filter(run, mrj_literal("int"), key, (mrj_arguments){0});
        }
        item = mrj_item(run, item, key);
    }
    return item;
}

/* What each item is sorted or told apart by. */
static mrj_items keys_of(mrj_run *run, mrj_items items, mrj_value case_sensitive, mrj_value path) {
    mrj_items keys = {0};
    for (size_t i = 0; i < items.count; i++) {
        mrj_value key = follow(run, items.at[i], path);
        if (key.kind == MRJ_STRING && !mrj_is_true(case_sensitive)) {
            key = mrj_string(mrj_change_case(run, key.text, MRJ_LOWER));
        }
        mrj_push(run, &keys, key);
    }
    return keys;
}

static mrj_items after(mrj_items items, size_t count) {
    return count < items.count ? (mrj_items){items.at + count, items.count - count, 0} : (mrj_items){0};
}

static mrj_value length(mrj_run *run, const mrj_call *call) {
    mrj_value self = call->self;
    if (self.kind == MRJ_STRING) return mrj_int((int64_t)mrj_count_chars(run, self.text));
    if (self.kind == MRJ_DICT) return mrj_int((int64_t)self.items.count / 2);
    if (self.kind == MRJ_UNDEFINED) return mrj_int(0);
    if (!mrj_is_array(self)) mrj_cannot(run, "take the length of", self);
    return mrj_int((int64_t)self.items.count);
}

static mrj_value list(mrj_run *run, const mrj_call *call) {
    return mrj_collection(run, MRJ_LIST, mrj_iterate(run, call->self));
}

static mrj_value end_item(mrj_run *run, const mrj_call *call) {
    bool first = call->variant == MRJ_LEFT;
    if (!first && call->self.kind == MRJ_GENERATOR) mrj_cannot(run, "take the last item of", call->self);
    mrj_items items = mrj_iterate(run, call->self);
    if (call->self.kind == MRJ_GENERATOR) *call->self.shared = after(items, 1);
    return items.count ? items.at[first ? 0 : items.count - 1] : mrj_undefined((mr_marked){0});
}

static mrj_value reverse(mrj_run *run, const mrj_call *call) {
    mrj_value forwards = call->self.kind == MRJ_STRING ? call->self : list(run, call);
    mrj_value backwards = mrj_slice(run, forwards, mrj_none(), mrj_none(), mrj_int(-1));
    if (call->self.kind == MRJ_STRING || call->self.kind == MRJ_GENERATOR) return backwards;
    return mrj_collection(run, MRJ_GENERATOR, backwards.items);
}

static mrj_value join(mrj_run *run, const mrj_call *call) {
    mrj_items items = mrj_iterate(run, call->self);
    mrj_writer out = {0};
    for (size_t i = 0; i < items.count; i++) {
        if (i > 0 && call->arg[0].kind != MRJ_ABSENT) mrj_print(run, &out, call->arg[0]);
        mrj_charge(run, 1);
        mrj_print(run, &out, follow(run, items.at[i], call->arg[1]));
    }
    return mrj_string(mrj_written(&out));
}

static mrj_items pairs_of(mrj_run *run, mrj_value dict) {
    if (dict.kind != MRJ_DICT) mrj_cannot(run, "take the items of", dict);
    return mrj_pairs(run, dict.items);
}

static mrj_value dict_items(mrj_run *run, const mrj_call *call) {
    bool undefined = call->self.kind == MRJ_UNDEFINED;
    return mrj_collection(run, MRJ_GENERATOR, undefined ? (mrj_items){0} : pairs_of(run, call->self));
}

static mrj_value dictsort(mrj_run *run, const mrj_call *call) {
    mrj_items pairs = pairs_of(run, call->self);
    mrj_items keys = keys_of(run, pairs, call->arg[0], mrj_int(mrj_is_named(call->arg[1], "value")));
    return mrj_collection(run, MRJ_LIST, mrj_sort(run, pairs, keys, mrj_is_true(call->arg[2])));
}

static mrj_value sort(mrj_run *run, const mrj_call *call) {
    mrj_items items = mrj_iterate(run, call->self);
    mrj_items keys = keys_of(run, items, call->arg[1], call->arg[2]);
    return mrj_collection(run, MRJ_LIST, mrj_sort(run, items, keys, mrj_is_true(call->arg[0])));
}

static mrj_value extreme(mrj_run *run, const mrj_call *call) {
    mrj_items items = mrj_iterate(run, call->self);
    items = mrj_sort(run, items, keys_of(run, items, call->arg[0], call->arg[1]), call->variant);
    return items.count ? items.at[0] : mrj_undefined((mr_marked){0});
}

static mrj_value unique(mrj_run *run, const mrj_call *call) {
    mrj_items items = mrj_iterate(run, call->self), seen = {0}, kept = {0};
    mrj_items keys = keys_of(run, items, call->arg[0], call->arg[1]);
    for (size_t i = 0; i < keys.count; i++) {
        size_t before = seen.count;
        mrj_put(run, &seen, keys.at[i], mrj_none());
        if (seen.count > before) mrj_push(run, &kept, items.at[i]);
    }
    return mrj_collection(run, MRJ_GENERATOR, kept);
}

/* Jinja's select and map take anything false, even none, for empty. */
static mrj_items items_if_true(mrj_run *run, mrj_value value) {
    return mrj_is_true(value) ? mrj_iterate(run, value) : (mrj_items){0};
}

enum { REJECT = 1, BY_ATTRIBUTE = 2 };

static mrj_value select_items(mrj_run *run, const mrj_call *call) {
    mrj_items items = items_if_true(run, call->self), rest = call->all.positional, kept = {0};
    mrj_value path = {0};
    if (call->variant & BY_ATTRIBUTE) {
        if (rest.count == 0) mrj_fail(run, "selectattr and rejectattr need an attribute's name");
        path = rest.at[0];
        rest = after(rest, 1);
    }
    mrj_arguments arguments = {after(rest, 1), call->all.named};
    mrj_charge(run, items.count);
    for (size_t i = 0; i < items.count; i++) {
        mrj_value tested = follow(run, items.at[i], path);
        bool passed = rest.count ? mrj_test(run, rest.at[0], tested, arguments) : mrj_is_true(tested);
        if (passed != (bool)(call->variant & REJECT)) mrj_push(run, &kept, items.at[i]);
    }
    return mrj_collection(run, MRJ_GENERATOR, kept);
}

static mrj_value map_item(mrj_run *run, mrj_value item, mrj_arguments all) {
    if (all.positional.count > 0) {
        return mrj_filter(run, all.positional.at[0], item,
                          (mrj_arguments){after(all.positional, 1), all.named});
    }
    const mrj_value *path = mrj_lookup(run, all.named, mrj_literal("attribute"));
    const mrj_value *fallback = mrj_lookup(run, all.named, mrj_literal("default"));
    if (!path) mrj_fail(run, "map needs a filter's name or an attribute");
    item = follow(run, item, *path);
    return item.kind == MRJ_UNDEFINED && fallback && mrj_is_given(*fallback) ? *fallback : item;
}

static mrj_value map(mrj_run *run, const mrj_call *call) {
    mrj_items items = items_if_true(run, call->self), mapped = {0};
    for (size_t i = 0; i < items.count; i++) mrj_push(run, &mapped, map_item(run, items.at[i], call->all));
    return mrj_collection(run, MRJ_GENERATOR, mapped);
}

const mrj_builtin mrj_list_filters[] = {
    {"count", length, 0, {0}},
    {"dictsort", dictsort, 0, {"case_sensitive", "by", "reverse"}},
    {"first", end_item, MRJ_LEFT, {0}},
    {"items", dict_items, 0, {0}},
    {"join", join, 0, {"d", "attribute"}},
    {"last", end_item, MRJ_RIGHT, {0}},
    {"length", length, 0, {0}},
    {"list", list, 0, {0}},
    {"map", map, 0, {"*"}},
    {"max", extreme, true, {"case_sensitive", "attribute"}},
    {"min", extreme, false, {"case_sensitive", "attribute"}},
    {"reject", select_items, REJECT, {"*"}},
    {"rejectattr", select_items, REJECT | BY_ATTRIBUTE, {"*"}},
    {"reverse", reverse, 0, {0}},
    {"select", select_items, 0, {"*"}},
    {"selectattr", select_items, BY_ATTRIBUTE, {"*"}},
    {"sort", sort, 0, {"reverse", "case_sensitive", "attribute"}},
    {"unique", unique, 0, {"case_sensitive", "attribute"}},
    {0},
};
