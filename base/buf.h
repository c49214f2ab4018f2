/* Bytes: a view, and a buffer that grows. Users' text may hold NULs, so both carry a size. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* A NULL `data` means absent, which differs from empty. */
typedef struct {
    const char *data;
    size_t size;
} mr_str;

#define MR_STR(literal) ((mr_str){"" literal, sizeof(literal) - 1})

mr_str mr_str_of(const char *text); /* NULL gives an absent string */
bool mr_str_equal(mr_str a, mr_str b);
bool mr_str_is(mr_str a, const char *text);

/* An owned copy with a NUL after it; absent stays absent. */
mr_str mr_str_copy(mr_str text);
void mr_str_free(mr_str *text);

/* Starts as {0}. Once anything was added, a NUL follows the bytes. */
typedef struct {
    char *data;
    size_t size, capacity;
} mr_buf;

void mr_buf_add(mr_buf *buf, const void *bytes, size_t size);
void mr_buf_add_str(mr_buf *buf, mr_str text);
void mr_buf_add_text(mr_buf *buf, const char *text);
void mr_buf_add_byte(mr_buf *buf, int byte);
MR_PRINTF(2) void mr_buf_printf(mr_buf *buf, const char *format, ...);
void mr_buf_vprintf(mr_buf *buf, const char *format, va_list args);

/* Adds `size` bytes for the caller to fill, and returns them. */
char *mr_buf_extend(mr_buf *buf, size_t size);
void mr_buf_truncate(mr_buf *buf, size_t size);

/* A view that is never absent, and always has a NUL after it. */
mr_str mr_buf_str(const mr_buf *buf);
/* Hands the bytes over as an owned string, and leaves the buffer empty. */
mr_str mr_buf_take(mr_buf *buf);
void mr_buf_free(mr_buf *buf);

/* A new string, to release with free(). */
MR_PRINTF(1) char *mr_sprintf(const char *format, ...);
