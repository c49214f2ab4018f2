/* Tells what kind of file some bytes begin. */
#pragma once

#include "worker/client/input/item.h"

typedef enum {
    MR_KIND_UNKNOWN, /* until more bytes have come */
    MR_KIND_REFUSED, /* a kind that is not read: the error says what to do with it */
    MR_KIND_JSON_LINES,
    MR_KIND_JSON_VALUES, /* an array, or objects over several lines */
    MR_KIND_CSV,
    MR_KIND_AVRO,
} mr_file_kind;

/* Text is JSON if one of its first two lines starts as JSON does, and else CSV. What is `expected`, by the
 * file's name say, may be MR_KIND_UNKNOWN: text that is meant as CSV always is, and for JSON Lines any line
 * will do. */
mr_file_kind mr_kind_of(const mr_cursor *at, mr_file_kind expected, mr_error *err);

/* Whether a path ends in `extension`, in any letter case. */
bool mr_has_extension(const char *path, const char *extension);
