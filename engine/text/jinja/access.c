#include "engine/text/jinja/access.h"

#include "base/alloc.h"
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/loop.h"

/* The place of the character that is `count` characters after the one at byte `at`, or the text's end. */
static size_t skip_chars(mrj_run *run, mr_marked text, size_t at, int64_t count) {
    size_t start = at;
    while (count > 0 && at < text.size) count -= ++at == text.size || (text.data[at] & 0xC0) != 0x80;
    mrj_charge_bytes(run, at - start);
    return at;
}

/* Absent where there is none. */
static mrj_value find_by_index(mrj_run *run, mrj_value value, int64_t index) {
    if (mrj_is_array(value)) {
        if (index < 0) index += (int64_t)value.items.count;
        if (index >= 0 && (size_t)index < value.items.count) return value.items.at[index];
    } else if (value.kind == MRJ_STRING) {
        mr_marked text = mrj_need_text(run, value);
        if (index < 0) index += (int64_t)mrj_count_chars(run, text);
        size_t at = skip_chars(run, text, 0, index);
        if (index >= 0 && at < text.size) return mrj_string(mrj_next_char(text, &at).text);
    }
    return (mrj_value){0};
}

static mrj_value find_item(mrj_run *run, mrj_value value, mrj_value key) {
    if (value.kind == MRJ_UNDEFINED) mrj_cannot(run, "look into", value);
    if (value.kind == MRJ_LOOP && key.kind == MRJ_STRING) return mrj_loop_attribute(run, value.loop, key);
    if (value.kind == MRJ_DICT || value.kind == MRJ_NAMESPACE) {
        const mrj_value *found = mrj_lookup(run, value.kind == MRJ_DICT ? value.items : *value.shared, key);
        return found ? *found : (mrj_value){0};
    }
    return mrj_is_integer(key) ? find_by_index(run, value, key.integer) : (mrj_value){0};
}

static mrj_value find_method(mrj_run *run, mrj_value value, mrj_value name) {
    const mrj_builtin *method = mrj_find_method(value, name);
    if (!method) return (mrj_value){0};
    mrj_value *self = mrj_alloc(run, 1, sizeof *self);
    *self = value;
    return (mrj_value){.kind = MRJ_FUNCTION, .builtin = method, .self = self};
}

static mrj_value or_undefined(mrj_value found, mrj_value key) {
    if (found.kind != MRJ_ABSENT) return found;
    return mrj_undefined(key.kind == MRJ_STRING ? key.text : (mr_marked){0});
}

mrj_value mrj_attribute(mrj_run *run, mrj_value value, mrj_value name) {
    mrj_value found = find_method(run, value, name);
    return or_undefined(found.kind == MRJ_ABSENT ? find_item(run, value, name) : found, name);
}

mrj_value mrj_item(mrj_run *run, mrj_value value, mrj_value key) {
    mrj_value found = find_item(run, value, key);
    return or_undefined(found.kind == MRJ_ABSENT ? find_method(run, value, key) : found, key);
}

/* ---- Slices ---- */

typedef struct {
    int64_t first, step, count;
} slice;

static int64_t clamp_bound(mrj_run *run, mrj_value bound, int64_t fallback, int64_t length, bool backwards) {
    if (!mrj_is_given(bound)) return fallback;
    int64_t index = mrj_need_int(run, bound);
    if (index < 0) return MR_MAX(index + length, backwards ? -1 : 0);
    return MR_MIN(index, length - backwards);
}

static slice resolve(mrj_run *run, int64_t length, mrj_value start, mrj_value stop, mrj_value step) {
    int64_t by = mrj_is_given(step) ? mrj_need_int(run, step) : 1;
    by = MR_MAX(-length - 1, MR_MIN(by, length + 1));
    if (by == 0) mrj_fail(run, "a slice's step cannot be zero");
    bool backwards = by < 0;
    int64_t first = clamp_bound(run, start, backwards ? length - 1 : 0, length, backwards);
    int64_t end = clamp_bound(run, stop, backwards ? -1 : length, length, backwards);
    int64_t count = (end - first + by + (backwards ? 1 : -1)) / by;
    return (slice){first, by, MR_MAX(count, 0)};
}

static mrj_items slice_items(mrj_run *run, mrj_items items, slice part) {
    if (part.step == 1 && part.count > 0) return (mrj_items){items.at + part.first, (size_t)part.count, 0};
    mrj_items taken = {0};
    for (int64_t i = 0; i < part.count; i++) mrj_push(run, &taken, items.at[part.first + i * part.step]);
    return taken;
}

static mr_marked slice_text(mrj_run *run, mr_marked text, slice part) {
    if (part.step == 1) {
        size_t start = skip_chars(run, text, 0, part.first);
        return mr_marked_slice(text, start, skip_chars(run, text, start, part.count));
    }
    mrj_items chars = mrj_iterate(run, mrj_string(text));
    mrj_writer out = {0};
    for (int64_t i = 0; i < part.count; i++) mrj_write(run, &out, chars.at[part.first + i * part.step].text);
    return mrj_written(&out);
}

mrj_value mrj_slice(mrj_run *run, mrj_value value, mrj_value start, mrj_value stop, mrj_value step) {
    if (value.kind == MRJ_STRING) {
        mr_marked text = mrj_need_text(run, value);
        slice part = resolve(run, (int64_t)mrj_count_chars(run, text), start, stop, step);
        return mrj_string(slice_text(run, text, part));
    }
    if (!mrj_is_array(value)) mrj_cannot(run, "slice", value);
    slice part = resolve(run, (int64_t)value.items.count, start, stop, step);
    return mrj_collection(run, value.kind, slice_items(run, value.items, part));
}
