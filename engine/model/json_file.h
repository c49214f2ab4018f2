/* The JSON files of a Hugging Face folder. Python wrote them, so null means absent, and an integer may have
 * any size: every number is held as a double. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buf.h"

/* Appends a text file of the folder to `text`, as Python reads it: CRLF is LF. Drops a byte-order mark. */
bool mr_folder_read_text(const char *folder, const char *name, mr_buf *text, mr_error *err);
bool mr_folder_has(const char *folder, const char *name);

/* Each returns an object, or NULL. An optional file that is missing gives an empty object. */
json_t *mr_json_file_parse(mr_str text, mr_error *err);
json_t *mr_json_file_load(const char *folder, const char *name, mr_error *err);
json_t *mr_json_file_load_optional(const char *folder, const char *name, mr_error *err);

/* NULL where the member is absent or null. */
json_t *mr_json_member(const json_t *object, const char *key);
/* Absent unless `value` is a string. */
mr_str mr_json_text(const json_t *value);
bool mr_json_member_is(const json_t *object, const char *key, const char *text);

/* Whether `value` is a whole number from 0 to `max`. */
bool mr_json_whole(const json_t *value, int64_t max, int64_t *number);

/* Fails with "<key> is <value>, which is not supported". */
bool mr_json_refuse(const json_t *object, const char *key, mr_error *err);
/* The same, unless the member is absent, false, zero or empty. */
bool mr_json_require_unset(const json_t *object, const char *key, mr_error *err);
