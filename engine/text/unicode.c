#include "engine/text/unicode.h"

#include <utf8proc.h>

#include "base/alloc.h"

typedef struct {
    int32_t first, last;
} code_range;

#include "engine/text/unicode_tables.inc"

enum { ASCII_END = 0x80, MAX_DECOMPOSITION = 4, MAX_CHAR_BYTES = 4 };

static bool in_ranges(int32_t code, const code_range *ranges, size_t count) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].last < code) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < count && ranges[low].first <= code;
}

mr_char_class mr_unicode_class(int32_t code) {
    if (in_ranges(code, letters, MR_COUNT(letters))) return MR_CHAR_LETTER;
    if (in_ranges(code, numbers, MR_COUNT(numbers))) return MR_CHAR_NUMBER;
    if (in_ranges(code, spaces, MR_COUNT(spaces))) return MR_CHAR_SPACE;
    return in_ranges(code, other_digits, MR_COUNT(other_digits)) ? MR_CHAR_OTHER_DIGIT : MR_CHAR_OTHER;
}

int32_t mr_unicode_next(mr_str text, size_t *at) {
    const uint8_t *bytes = (const uint8_t *)text.data + *at;
    int32_t code = bytes[0];
    *at += code < ASCII_END ? 1 : (size_t)utf8proc_iterate(bytes, (utf8proc_ssize_t)(text.size - *at), &code);
    return code;
}

/* ---- NFC ----
 * Unicode never changes how a character normalizes, so any utf8proc is right about those in the table.
 * All others stay as they are, and end a run. utf8proc's own reordering is quadratic in a row of marks. */

typedef struct {
    int32_t *codes;
    size_t count, capacity;
} code_run;

static uint64_t combining_class(int32_t code) {
    return (uint64_t)utf8proc_get_property(code)->combining_class;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* A stable sort by combining class: a key holds the class, the place and the character. */
static void sort_marks(int32_t *marks, size_t count) {
    enum { CODE_BITS = 21, CLASS_SHIFT = 56 };
    uint64_t *keys = mr_alloc(count, sizeof *keys);
    for (size_t i = 0; i < count; i++) {
        keys[i] = combining_class(marks[i]) << CLASS_SHIFT | (uint64_t)i << CODE_BITS | (uint64_t)marks[i];
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) marks[i] = (int32_t)(keys[i] & ((1U << CODE_BITS) - 1));
    free(keys);
}

static void add_code(mr_buf *out, int32_t code) {
    uint8_t bytes[MAX_CHAR_BYTES];
    mr_buf_add(out, bytes, (size_t)utf8proc_encode_char(code, bytes));
}

static void compose(mr_buf *out, code_run *run) {
    if (run->count == 0) return;
    for (size_t first = 0, end = 0; first < run->count; first = end + 1) {
        for (end = first; end < run->count && combining_class(run->codes[end]) != 0;) end++;
        if (end - first > 1) sort_marks(run->codes + first, end - first);
    }
    utf8proc_ssize_t count = utf8proc_normalize_utf32(run->codes, (utf8proc_ssize_t)run->count,
                                                      UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    for (utf8proc_ssize_t i = 0; i < count; i++) add_code(out, run->codes[i]);
    run->count = 0;
}

void mr_unicode_nfc(mr_buf *out, mr_str text) {
    code_run run = {0};
    for (size_t at = 0; at < text.size;) {
        int32_t code = mr_unicode_next(text, &at);
        run.codes = mr_grow(run.codes, &run.capacity, run.count + MAX_DECOMPOSITION, sizeof *run.codes);
        if (code < ASCII_END) {
            compose(out, &run); /* ASCII may take a mark, but joins nothing before it */
            run.codes[run.count++] = code;
        } else if (in_ranges(code, normalized, MR_COUNT(normalized))) {
            run.count += (size_t)utf8proc_decompose_char(code, run.codes + run.count, MAX_DECOMPOSITION,
                                                         UTF8PROC_DECOMPOSE, NULL);
        } else {
            compose(out, &run);
            add_code(out, code);
        }
    }
    compose(out, &run);
    free(run.codes);
}
