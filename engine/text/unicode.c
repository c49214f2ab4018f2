#include "engine/text/unicode.h"

#include <utf8proc.h>

#include "base/alloc.h"

typedef struct {
    int32_t first, last;
} code_range;

#include "engine/text/unicode_tables.inc"

enum { ASCII_END = 0x80, MAX_DECOMPOSITION = 4, MAX_CHAR_BYTES = 4, DOTTED_CAPITAL_I = 0x130 };

/* NULL if none holds it. */
static const code_range *find_range(int32_t code, const code_range *ranges, size_t count) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].last < code) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < count && ranges[low].first <= code ? &ranges[low] : NULL;
}

#define FIND(code, table) find_range(code, table, MR_COUNT(table))

mr_char_class mr_unicode_class(int32_t code) {
    if (FIND(code, letters)) return MR_CHAR_LETTER;
    if (FIND(code, numbers)) return MR_CHAR_NUMBER;
    if (FIND(code, spaces)) return MR_CHAR_SPACE;
    return FIND(code, other_digits) ? MR_CHAR_OTHER_DIGIT : MR_CHAR_OTHER;
}

static bool ascii_is(int32_t code, mr_char_set set) {
    bool upper = code >= 'A' && code <= 'Z', lower = code >= 'a' && code <= 'z';
    bool digit = code >= '0' && code <= '9', printable = code >= ' ' && code <= '~';
    switch (set) {
    case MR_CHARS_SPACE: return code == ' ' || (code >= '\t' && code <= '\r');
    case MR_CHARS_UPPER: return upper;
    case MR_CHARS_LOWER: return lower;
    case MR_CHARS_BERT_DROPPED: return !printable && code != '\t' && code != '\n' && code != '\r';
    case MR_CHARS_BERT_PUNCTUATION: return printable && code != ' ' && !upper && !lower && !digit;
    default: return false;
    }
}

bool mr_unicode_is(int32_t code, mr_char_set set) {
    if (code < ASCII_END) return ascii_is(code, set);
    switch (set) {
    case MR_CHARS_SPACE: return FIND(code, spaces);
    case MR_CHARS_UPPER: return FIND(code, upper_letters);
    case MR_CHARS_LOWER: return FIND(code, lower_letters);
    case MR_CHARS_MARK: return FIND(code, all_marks);
    case MR_CHARS_BERT_DROPPED: return FIND(code, bert_dropped);
    case MR_CHARS_BERT_IDEOGRAPH: return FIND(code, bert_ideographs);
    case MR_CHARS_BERT_ACCENT: return FIND(code, bert_accents);
    case MR_CHARS_BERT_PUNCTUATION: return FIND(code, bert_punctuation);
    }
    return false;
}

void mr_unicode_add(mr_buf *out, int32_t code) {
    uint8_t bytes[MAX_CHAR_BYTES];
    mr_buf_add(out, bytes, (size_t)utf8proc_encode_char(code, bytes));
}

void mr_unicode_add_lower(mr_buf *out, int32_t code) {
    if (code < ASCII_END) {
        mr_buf_add_byte(out, ascii_is(code, MR_CHARS_UPPER) ? code - 'A' + 'a' : code);
        return;
    }
    const code_range *range = FIND(code, lowered);
    mr_unicode_add(out, range ? code + lowered_by[range - lowered] : code);
    if (code == DOTTED_CAPITAL_I) mr_buf_add_text(out, "\u0307"); /* the only one that becomes two */
}

int32_t mr_unicode_next(mr_str text, size_t *at) {
    const uint8_t *bytes = (const uint8_t *)text.data + *at;
    int32_t code = bytes[0];
    *at += code < ASCII_END ? 1 : (size_t)utf8proc_iterate(bytes, (utf8proc_ssize_t)(text.size - *at), &code);
    return code;
}

/* ---- Normal forms ----
 * Unicode never changes how a character normalizes, so any utf8proc is right about those in the table.
 * All others stay as they are, and end a run. utf8proc's own reordering is quadratic in a row of marks. */

typedef struct {
    int32_t *codes;
    size_t count, capacity;
    bool composes;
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

static void end_run(mr_buf *out, code_run *run) {
    if (run->count == 0) return;
    for (size_t first = 0, end = 0; first < run->count; first = end + 1) {
        for (end = first; end < run->count && combining_class(run->codes[end]) != 0;) end++;
        if (end - first > 1) sort_marks(run->codes + first, end - first);
    }
    utf8proc_ssize_t count = (utf8proc_ssize_t)run->count;
    if (run->composes)
        count = utf8proc_normalize_utf32(run->codes, count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    for (utf8proc_ssize_t i = 0; i < count; i++) mr_unicode_add(out, run->codes[i]);
    run->count = 0;
}

static void normalize(mr_buf *out, mr_str text, bool composes) {
    code_run run = {.composes = composes};
    for (size_t at = 0; at < text.size;) {
        int32_t code = mr_unicode_next(text, &at);
        run.codes = mr_grow(run.codes, &run.capacity, run.count + MAX_DECOMPOSITION, sizeof *run.codes);
        if (code < ASCII_END) {
            end_run(out, &run); /* ASCII may take a mark, but joins nothing before it */
            run.codes[run.count++] = code;
        } else if (FIND(code, normalized)) {
            run.count += (size_t)utf8proc_decompose_char(code, run.codes + run.count, MAX_DECOMPOSITION,
                                                         UTF8PROC_DECOMPOSE, NULL);
        } else {
            end_run(out, &run);
            mr_unicode_add(out, code);
        }
    }
    end_run(out, &run);
    free(run.codes);
}

void mr_unicode_nfc(mr_buf *out, mr_str text) {
    normalize(out, text, true);
}

void mr_unicode_nfd(mr_buf *out, mr_str text) {
    normalize(out, text, false);
}
