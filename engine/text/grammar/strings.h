/* The inside of JSON strings, read a byte at a time: any text of a given length, or a date and the like. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MR_UNBOUNDED UINT32_MAX

/* Any valid UTF-8, with escapes, and no lone surrogate. Lengths are in characters. */
typedef struct {
    uint32_t needed, room; /* how many more must come, and may */
    uint8_t within;        /* 0 between characters */
} mr_string;

/* Takes a byte other than the closing quote. After false, `string` is of no use. */
bool mr_string_step(mr_string *string, uint8_t byte);

static inline bool mr_string_may_close(const mr_string *string) {
    return !string->within && !string->needed;
}

/* The ways to write a value of JSON Schema's `format`, quotes included. */
typedef struct {
    const char *name;
    const char *layouts[2]; /* the second may be NULL */
} mr_string_format;

#define MR_STRING_FORMAT_NAMES "date, time, date-time and uuid"

/* NULL if it is none of those. */
const mr_string_format *mr_string_format_find(const char *name);

/* Starts as {0}. */
typedef struct {
    uint16_t field, year, month;
    uint8_t at; /* in the layout, which is done when that is its end */
} mr_formatted;

bool mr_formatted_step(mr_formatted *formatted, const char *layout, uint8_t byte);
