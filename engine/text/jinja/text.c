#include "engine/text/jinja/text.h"

#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/text/unicode.h"

/* ---- Writing ---- */

static void *moved(mrj_run *run, const void *old, size_t size, size_t capacity) {
    void *copy = mrj_alloc(run, capacity, 1);
    return old ? memcpy(copy, old, size) : copy;
}

/* Returns the marks of the added bytes, zeroed, or NULL unless they are `marked`. */
static uint8_t *append(mrj_run *run, mrj_writer *out, mr_str text, bool marked) {
    mrj_charge_bytes(run, text.size);
    if (text.size == 0) return NULL;
    size_t size = out->size + text.size;
    if (size > MR_MAX_TEXT_BYTES) mrj_past_limit(run, MR_MAX_TEXT_BYTES, "bytes of text");
    if (!out->data || size > out->capacity) {
        out->capacity = MR_MAX(size + 32, 2 * out->capacity);
        out->data = moved(run, out->data, out->size, out->capacity);
        if (out->from_job) out->from_job = moved(run, out->from_job, out->size, out->capacity);
    }
    if (marked && !out->from_job) out->from_job = mrj_alloc(run, out->capacity, 1);
    memcpy(out->data + out->size, text.data, text.size);
    out->size = size;
    return marked ? out->from_job + size - text.size : NULL;
}

void mrj_write(mrj_run *run, mrj_writer *out, mr_marked text) {
    uint8_t *marks = append(run, out, mr_marked_str(text), text.from_job != NULL);
    if (marks && text.from_job) memcpy(marks, text.from_job, text.size);
}

void mrj_write_as(mrj_run *run, mrj_writer *out, mr_str text, bool from_job) {
    uint8_t *marks = append(run, out, text, from_job);
    if (marks) memset(marks, 1, text.size);
}

void mrj_write_text(mrj_run *run, mrj_writer *out, const char *text) {
    append(run, out, mr_str_of(text), false);
}

void mrj_write_code(mrj_run *run, mrj_writer *out, int32_t code, bool from_job) {
    uint8_t bytes[4];
    size_t size = (size_t)utf8proc_encode_char(code, bytes);
    mrj_write_as(run, out, (mr_str){(const char *)bytes, size}, from_job);
}

void mrj_write_format(mrj_run *run, mrj_writer *out, bool from_job, const char *format, ...) {
    char text[64];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    mrj_charge(run, 4);
    mrj_write_as(run, out, mr_str_of(text), from_job);
}

mr_marked mrj_written(const mrj_writer *out) {
    return (mr_marked){out->data ? out->data : "", out->from_job, out->size};
}

/* ---- Reading ---- */

mrj_char mrj_next_char(mr_marked text, size_t *at) {
    size_t start = *at;
    int32_t code = mr_unicode_next(mr_marked_str(text), at);
    return (mrj_char){code, text.from_job && text.from_job[start], mr_marked_slice(text, start, *at)};
}

mrj_char mrj_previous_char(mr_marked text, size_t *at) {
    size_t start = mr_utf8_floor(mr_marked_str(text), *at - 1);
    *at = start;
    return mrj_next_char(text, &start);
}

size_t mrj_count_chars(mrj_run *run, mr_marked text) {
    mrj_charge_bytes(run, text.size);
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++) count += (text.data[i] & 0xC0) != 0x80;
    return count;
}

size_t mrj_find(mrj_run *run, mr_marked text, size_t from, mr_marked part) {
    const char *found = memmem(text.data + from, text.size - from, part.data, part.size);
    mrj_charge_bytes(run, (found ? (size_t)(found - text.data) : text.size) - from + part.size);
    return found ? (size_t)(found - text.data) : MRJ_NOT_FOUND;
}

bool mrj_has_marks(mr_marked text) {
    return text.from_job && memchr(text.from_job, 1, text.size);
}

bool mrj_is_space(int32_t code) {
    if (code > INT8_MAX) return mr_unicode_class(code) == MR_CHAR_SPACE;
    return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
}

static bool is_stripped(mrj_run *run, mrj_char c, const mr_marked *chars) {
    mrj_charge(run, 1);
    return chars ? mrj_find(run, *chars, 0, c.text) != MRJ_NOT_FOUND : mrj_is_space(c.code);
}

mr_marked mrj_strip(mrj_run *run, mr_marked text, const mr_marked *chars, int sides) {
    size_t start = 0, end = text.size;
    for (size_t at = start; (sides & MRJ_LEFT) && start < end; start = at) {
        if (!is_stripped(run, mrj_next_char(text, &at), chars)) break;
    }
    for (size_t at = end; (sides & MRJ_RIGHT) && start < end; end = at) {
        if (!is_stripped(run, mrj_previous_char(text, &at), chars)) break;
    }
    return mr_marked_slice(text, start, end);
}

/* ---- Letter case ---- */

enum {
    DOTTED_I = 0x130,
    DOT_ABOVE = 0x307,
    IOTA_BELOW = 0x345,
    SIGMA = 0x3A3,
    IOTA = 0x3B9,
    FINAL_SIGMA = 0x3C2,
    MAX_FOLDED = 3
};

static bool is_cased(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static bool is_case_ignorable(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
           category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
           category == UTF8PROC_CATEGORY_SK || code == '\'' || code == '.' || code == ':' || code == 0xB7 ||
           code == 0x2018 || code == 0x2019;
}

/* Whether the nearest character that counts, on one side of `at`, is a cased letter. */
static bool has_cased_neighbour(mr_marked text, size_t at, int side) {
    while (side == MRJ_LEFT ? at > 0 : at < text.size) {
        int32_t code = (side == MRJ_LEFT ? mrj_previous_char(text, &at) : mrj_next_char(text, &at)).code;
        if (!is_case_ignorable(code)) return is_cased(code);
    }
    return false;
}

/* `c` ends at byte `end` of `text`. */
static void write_lower(mrj_run *run, mrj_writer *out, mrj_char c, mr_marked text, size_t end) {
    bool final = c.code == SIGMA && has_cased_neighbour(text, end - c.text.size, MRJ_LEFT) &&
                 !has_cased_neighbour(text, end, MRJ_RIGHT);
    mrj_write_code(run, out, final ? FINAL_SIGMA : utf8proc_tolower(c.code), c.from_job);
    if (c.code == DOTTED_I) mrj_write_code(run, out, DOT_ABOVE, c.from_job);
}

/* A letter such as ß has several capitals: those of the letters that it folds to. A title takes only the
 * first of them, and keeps a Greek iota below the line. */
static void write_upper(mrj_run *run, mrj_writer *out, mrj_char c, bool title) {
    int32_t single = title ? utf8proc_totitle(c.code) : utf8proc_toupper(c.code), folded[MAX_FOLDED];
    utf8proc_ssize_t count = utf8proc_decompose_char(c.code, folded, MAX_FOLDED, UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || utf8proc_category(c.code) == UTF8PROC_CATEGORY_LU ||
        (title && utf8proc_category(single) == UTF8PROC_CATEGORY_LT)) {
        mrj_write_code(run, out, single, c.from_job);
        return;
    }
    bool capital = true;
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        int32_t small = folded[i] == IOTA ? IOTA_BELOW : folded[i];
        mrj_write_code(run, out, capital ? utf8proc_toupper(folded[i]) : small, c.from_job);
        if (title && is_cased(folded[i])) capital = false;
    }
}

static bool starts_word(mrj_case to, int32_t previous) {
    if (to == MRJ_TITLE) return !is_cased(previous);
    return to == MRJ_TITLE_WORDS &&
           (mrj_is_space(previous) || (previous > 0 && previous <= INT8_MAX && strchr("-({[<", previous)));
}

mr_marked mrj_change_case(mrj_run *run, mr_marked text, mrj_case to) {
    mrj_writer out = {0};
    int32_t previous = 0;
    mrj_charge(run, 2 * text.size);
    for (size_t at = 0; at < text.size;) {
        bool capital = to == MRJ_UPPER || (to != MRJ_LOWER && at == 0) || starts_word(to, previous);
        mrj_char c = mrj_next_char(text, &at);
        if (capital) {
            write_upper(run, &out, c, to == MRJ_CAPITALIZE || to == MRJ_TITLE);
        } else {
            write_lower(run, &out, c, text, at);
        }
        previous = c.code;
    }
    return mrj_written(&out);
}
