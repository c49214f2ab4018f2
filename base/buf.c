#include "base/buf.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

mr_str mr_str_of(const char *text) {
    return (mr_str){text, text ? strlen(text) : 0};
}

bool mr_str_equal(mr_str a, mr_str b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

bool mr_str_is(mr_str a, const char *text) {
    return a.data && mr_str_equal(a, mr_str_of(text));
}

mr_str mr_str_copy(mr_str text) {
    if (!text.data) return text;
    char *copy = mr_alloc(text.size + 1, 1);
    memcpy(copy, text.data, text.size);
    return (mr_str){copy, text.size};
}

void mr_str_free(mr_str *text) {
    free((void *)text->data);
    *text = (mr_str){0};
}

char *mr_buf_extend(mr_buf *buf, size_t size) {
    buf->data = mr_grow(buf->data, &buf->capacity, buf->size + size + 1, 1);
    char *added = buf->data + buf->size;
    buf->size += size;
    buf->data[buf->size] = '\0';
    return added;
}

void mr_buf_add(mr_buf *buf, const void *bytes, size_t size) {
    char *added = mr_buf_extend(buf, size);
    if (size) memcpy(added, bytes, size);
}

void mr_buf_add_str(mr_buf *buf, mr_str text) {
    mr_buf_add(buf, text.data, text.size);
}

void mr_buf_add_text(mr_buf *buf, const char *text) {
    mr_buf_add(buf, text, strlen(text));
}

void mr_buf_add_byte(mr_buf *buf, int byte) {
    *mr_buf_extend(buf, 1) = (char)byte;
}

void mr_buf_vprintf(mr_buf *buf, const char *format, va_list args) {
    char *text = NULL;
    int size = vasprintf(&text, format, args);
    if (size < 0) mr_out_of_memory();
    mr_buf_add(buf, text, (size_t)size);
    free(text);
}

void mr_buf_printf(mr_buf *buf, const char *format, ...) {
    va_list args;
    va_start(args, format);
    mr_buf_vprintf(buf, format, args);
    va_end(args);
}

char *mr_sprintf(const char *format, ...) {
    mr_buf buf = {0};
    va_list args;
    va_start(args, format);
    mr_buf_vprintf(&buf, format, args);
    va_end(args);
    return buf.data;
}

void mr_buf_truncate(mr_buf *buf, size_t size) {
    if (size >= buf->size) return;
    buf->size = size;
    buf->data[size] = '\0';
}

mr_str mr_buf_str(const mr_buf *buf) {
    return (mr_str){buf->data ? buf->data : "", buf->size};
}

mr_str mr_buf_take(mr_buf *buf) {
    mr_buf_extend(buf, 0);
    mr_str text = {buf->data, buf->size};
    *buf = (mr_buf){0};
    return text;
}

void mr_buf_free(mr_buf *buf) {
    free(buf->data);
    *buf = (mr_buf){0};
}
