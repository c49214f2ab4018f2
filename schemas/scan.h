/* Finds where JSON values begin and end, without parsing them: that is jansson's work. With the spans
 * in hand, a user's numbers keep their digits, one bad field leaves the others readable, and a value is
 * measured before any memory is spent on it. */
#pragma once

#include "base/buf.h"

typedef struct {
    mr_str text;
    size_t depth;    /* of lists and objects */
    size_t n_values; /* inside it, with an empty list or object counted as holding one */
} mr_json_span;

/* Walks the members of one object. Starts as {.text = ...}. */
typedef struct {
    mr_str text;
    size_t at;
    bool broken;
    mr_json_span key, value; /* of the current member; the key has its quotes */
} mr_scan;

/* Moves to the next member. False at the end, and then `broken` says whether `err` was filled: the text
 * must be one object, with only white space around it. */
bool mr_scan_next(mr_scan *scan, mr_error *err);

/* Whether `text` spans a single value, so that it can be put inside other JSON. */
bool mr_scan_is_one_value(mr_str text);

/* All of `text` as a span, measured by its first value. */
mr_json_span mr_scan_measure(mr_str text);

/* Appends valid JSON without the white space between its tokens. */
void mr_scan_compact(mr_buf *out, mr_str text);
