#include "worker/client/input/json_items.h"

#include <string.h>

#include "base/utf8.h"

#define SKIPS "Nothing more is read until a line starts an object, so later items on this line are lost too"

enum { MOST_DEPTH = 2 * MR_MAX_NESTING }; /* so that a job's decoder is the one to name the limit */

static bool is_one_of(char byte, const char *bytes) {
    return byte != '\0' && strchr(bytes, byte);
}

/* ---- A line each ---- */

static bool next_line(mr_json_items *items, mr_cursor *at, mr_item *item) {
    for (;;) {
        if (items->is_skipping && !mr_cursor_skip_line(at)) return false;
        items->is_skipping = false;
        while (mr_cursor_take(at, "\n") || mr_cursor_take(at, "\r")) {
        }
        size_t size = mr_line_size(mr_cursor_view(at));
        *item = (mr_item){.line = at->line};
        if (size > MR_MAX_ROW_BYTES) {
            mr_item_too_long(item);
            return items->is_skipping = true;
        }
        if (size == 0 || (size == at->rest.size && !at->is_all)) return false;
        /* Files that were joined have a byte-order mark at the start of each. */
        mr_str text = mr_trim(mr_utf8_skip_bom((mr_str){at->rest.data, size}));
        mr_cursor_advance(at, size);
        if (text.size > 1 && memcmp(text.data + text.size - 2, "},", 2) == 0) text.size--;
        item->json = text;
        if (text.size > 0) return true;
    }
}

/* ---- By their brackets ---- */

typedef struct {
    size_t size;      /* 0 if it runs past the text, or is broken */
    const char *flaw; /* or NULL */
} extent;

static extent measure_string(mr_str text, size_t start) {
    for (size_t i = start + 1; i < text.size; i++) {
        if (text.data[i] == '"') return (extent){.size = i + 1 - start};
        if (text.data[i] == '\\' && i + 1 < text.size) i++;
        if (is_one_of(text.data[i], "\r\n")) return (extent){.flaw = "a string is not closed on its line"};
    }
    return (extent){0};
}

/* It stops at the first sign that a bracket is missing, so that a broken item costs no more than its size. */
static extent measure_nest(mr_str text) {
    char closers[MOST_DEPTH], last = 0;
    size_t depth = 0;
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        if (byte == '"') {
            extent string = measure_string(text, i);
            if (!string.size) return string;
            i += string.size - 1;
        } else if (byte == '{' || byte == '[') {
            if (depth > 0 && closers[depth - 1] == '}' && last != ':')
                return (extent){.flaw = "a } is missing"};
            if (depth == MOST_DEPTH) return (extent){.flaw = "it nests too deeply"};
            closers[depth++] = byte == '{' ? '}' : ']';
        } else if (byte == '}' || byte == ']') {
            if (depth == 0 || closers[--depth] != byte) return (extent){.flaw = "its brackets do not match"};
            if (depth == 0) return (extent){.size = i + 1};
        }
        if (!is_one_of(byte, " \t\r\n")) last = byte;
    }
    return (extent){0};
}

static extent measure(mr_str text) {
    if (text.data[0] == '"') return measure_string(text, 0);
    if (is_one_of(text.data[0], "{[")) return measure_nest(text);
    for (size_t i = 1; i < text.size; i++) {
        if (is_one_of(text.data[i], ",]\r\n")) return (extent){.size = i};
    }
    return (extent){0};
}

/* Brackets and commas count as indentation, for the styles that start an item with "[ {" or "}, {". */
static void pass_byte(mr_json_items *items, mr_cursor *at) {
    char byte = at->rest.data[0];
    if (is_one_of(byte, "\r\n")) {
        items->indent = 0;
        items->is_past_indent = false;
    } else if (!is_one_of(byte, " \t[},")) {
        items->is_past_indent = true;
    } else if (!items->is_past_indent && byte != '}' && byte != ',') {
        items->indent++;
    }
    mr_cursor_advance(at, 1);
}

static bool is_at_item(mr_json_items *items, char byte) {
    if (items->is_skipping)
        return byte == '{' && !items->is_past_indent && items->indent <= items->broken_indent;
    if (byte != (items->in_array ? ']' : '[')) return !is_one_of(byte, " \t\r\n,");
    items->in_array = !items->in_array;
    return false;
}

static bool report_end(mr_json_items *items, const mr_cursor *at, mr_item *item) {
    if (!at->is_all || !items->in_array || items->is_skipping) return false;
    items->in_array = false;
    *item = (mr_item){.line = at->line};
    mr_error_set(&item->fault, MR_BAD_JOB, "the file ends before its array closes: it was cut off");
    return true;
}

static bool next_value(mr_json_items *items, mr_cursor *at, mr_item *item) {
    while (at->rest.size > 0 && !is_at_item(items, at->rest.data[0])) pass_byte(items, at);
    if (at->rest.size == 0) return report_end(items, at, item);
    extent found = measure(mr_cursor_view(at));
    if (!found.size && !found.flaw && !at->is_all && !mr_cursor_is_past_limit(at)) return false;
    *item = (mr_item){.line = at->line};
    items->is_skipping = found.size == 0;
    items->is_past_indent = true;
    items->broken_indent = items->indent;
    if (found.flaw) {
        mr_error_set(&item->fault, MR_BAD_JOB, "invalid JSON: %s. " SKIPS, found.flaw);
    } else if (!found.size && mr_cursor_is_past_limit(at)) {
        mr_item_too_long(item);
        mr_error_set(&item->fault, MR_JOB_TOO_LONG, "%s. " SKIPS, item->fault.message);
    } else if (!found.size) {
        mr_error_set(&item->fault, MR_BAD_JOB, "the file ends inside this item: it was cut off");
    } else if (at->rest.data[0] != '{') {
        mr_error_set(&item->fault, MR_BAD_JOB, "it is not a JSON object, such as {\"prompt\": \"...\"}");
    } else {
        item->json = (mr_str){at->rest.data, found.size};
    }
    mr_cursor_advance(at, found.size);
    return true;
}

bool mr_json_items_next(mr_json_items *items, mr_cursor *at, mr_item *item) {
    return (items->by_line ? next_line : next_value)(items, at, item);
}
