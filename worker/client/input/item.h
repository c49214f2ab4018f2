/* What the readers of JSON, CSV and Avro share. Each works on bytes in memory, and does no I/O: it moves the
 * cursor past what it has dealt with, and returns false when it needs more bytes, or has had them all. How
 * the bytes were cut into pieces changes nothing that it returns. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/limits.h"

typedef struct {
    mr_str rest;
    bool is_all;   /* no more bytes will come */
    int64_t line;  /* where `rest` starts: from 1, as an editor counts */
    bool after_cr; /* so an LF now ends no line */
} mr_cursor;

void mr_cursor_advance(mr_cursor *at, size_t size);
/* Moves past `text` if that is next. */
bool mr_cursor_take(mr_cursor *at, const char *text);
/* Moves to the end of the line. False if that has not come yet. */
bool mr_cursor_skip_line(mr_cursor *at);
/* As much of `rest` as one item may take. */
mr_str mr_cursor_view(const mr_cursor *at);
/* Whether an item that runs to the end of the view is past MR_MAX_ROW_BYTES. */
bool mr_cursor_is_past_limit(const mr_cursor *at);

/* The bytes before the first CR or LF. */
size_t mr_line_size(mr_str text);
bool mr_starts_with(mr_str text, const char *start);
/* Without spaces and tabs at either end. */
mr_str mr_trim(mr_str text);

/* One line, row or record of a file. */
typedef struct {
    int64_t line;   /* where it starts; 0 in a file that has no lines */
    mr_str json;    /* meant to be an object; with a fault, what could be read of it, or absent */
    mr_error fault; /* MR_OK unless the reader found it broken */
    int64_t n_lost; /* items after it that the fault takes along, where that is known */
} mr_item;

/* Gives it the fault of being past MR_MAX_ROW_BYTES. */
void mr_item_too_long(mr_item *item);
