#include "worker/client/input/item.h"

#include <string.h>

#include "base/alloc.h"

void mr_cursor_advance(mr_cursor *at, size_t size) {
    for (size_t i = 0; i < size; i++) {
        char byte = at->rest.data[i];
        at->line += byte == '\r' || (byte == '\n' && !at->after_cr);
        at->after_cr = byte == '\r';
    }
    at->rest = (mr_str){at->rest.data + size, at->rest.size - size};
}

bool mr_cursor_take(mr_cursor *at, const char *text) {
    if (!mr_starts_with(at->rest, text)) return false;
    mr_cursor_advance(at, strlen(text));
    return true;
}

bool mr_cursor_skip_line(mr_cursor *at) {
    mr_cursor_advance(at, mr_line_size(at->rest));
    return at->rest.size > 0;
}

mr_str mr_cursor_view(const mr_cursor *at) {
    return (mr_str){at->rest.data, MR_MIN(at->rest.size, MR_MAX_ROW_BYTES + 1)};
}

bool mr_cursor_is_past_limit(const mr_cursor *at) {
    return at->rest.size > MR_MAX_ROW_BYTES;
}

size_t mr_line_size(mr_str text) {
    size_t size = 0;
    while (size < text.size && text.data[size] != '\n' && text.data[size] != '\r') size++;
    return size;
}

bool mr_starts_with(mr_str text, const char *start) {
    return text.size >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t';
}

mr_str mr_trim(mr_str text) {
    while (text.size > 0 && is_blank(text.data[0])) text = (mr_str){text.data + 1, text.size - 1};
    while (text.size > 0 && is_blank(text.data[text.size - 1])) text.size--;
    return text;
}

void mr_item_too_long(mr_item *item) {
    mr_error_set(&item->fault, MR_JOB_TOO_LONG, "it is longer than the limit of %d bytes: shorten it",
                 MR_MAX_ROW_BYTES);
}
