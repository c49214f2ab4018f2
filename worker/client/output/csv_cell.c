#include "worker/client/output/csv_cell.h"

#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"

/* Spreadsheets also take the full-width forms. */
static const int32_t formula_starts[] = {'=', '+', '-', '@', 0xFF1D, 0xFF0B, 0xFF0D, 0xFF20};

static size_t skip_digits(mr_str text, size_t at) {
    while (at < text.size && text.data[at] >= '0' && text.data[at] <= '9') at++;
    return at;
}

static size_t skip_one_of(mr_str text, size_t at, const char *bytes) {
    return at + (at < text.size && text.data[at] && strchr(bytes, text.data[at]));
}

static bool is_number(mr_str text) {
    size_t start = skip_one_of(text, 0, "+-"), end = skip_digits(text, start);
    if (end == start) return false;
    if (skip_one_of(text, end, ".,") > end) end = skip_digits(text, end + 1);
    if (skip_one_of(text, end, "eE") == end) return end == text.size;
    start = skip_one_of(text, end + 1, "+-");
    return start < text.size && skip_digits(text, start) == text.size;
}

/* Some programs trim a cell before they look at it. */
static bool could_run(mr_str text) {
    int32_t code = 0;
    for (size_t at = 0; at < text.size;) {
        utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text.data + at,
                                                 (utf8proc_ssize_t)(text.size - at), &code);
        utf8proc_category_t kind = utf8proc_category(code);
        if (size <= 0 || !(kind >= UTF8PROC_CATEGORY_ZS && kind <= UTF8PROC_CATEGORY_CF)) break;
        at += (size_t)size;
    }
    for (size_t i = 0; i < MR_COUNT(formula_starts); i++) {
        if (code == formula_starts[i]) return !is_number(text);
    }
    return false;
}

static bool needs_quotes(mr_str text) {
    for (size_t i = 0; i < text.size; i++) {
        if (skip_one_of(text, i, "\",;\t\r\n") > i) return true;
    }
    return text.size > 0 && (text.data[0] == ' ' || text.data[text.size - 1] == ' ');
}

void mr_csv_add_cell(mr_buf *out, mr_str text) {
    bool is_quoted = needs_quotes(text);
    if (is_quoted) mr_buf_add_byte(out, '"');
    if (could_run(text)) mr_buf_add_byte(out, '\'');
    for (const char *quote; (quote = memchr(text.data, '"', text.size));) {
        size_t size = (size_t)(quote - text.data) + 1;
        mr_buf_add(out, text.data, size);
        mr_buf_add_byte(out, '"');
        text = (mr_str){text.data + size, text.size - size};
    }
    mr_buf_add_str(out, text);
    if (is_quoted) mr_buf_add_byte(out, '"');
}
