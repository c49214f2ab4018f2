/* One record that is being read into jansson values, field by field. A failure does not end the reading:
 * from then on only the id and the metadata are wanted, for the error result to carry. */
#pragma once

#include <string.h>

#include "schemas/json.h"

typedef struct {
    json_t *fields;       /* an object, which the reader fills; metadata is its canonical text, or null */
    size_t max_values;    /* in one field */
    bool keeps_nulls;     /* Avro's, which stand for fields that JSON would leave out */
    bool takes_any_bytes; /* in Avro's bytes, which must otherwise be UTF-8 like its strings */
    bool is_row;          /* of someone's table: no field is special, NaN is null, and see avro_logical.h */
    /* Whether a field of someone's Avro schema means nothing to this kind of record. May be NULL. */
    bool (*is_foreign)(const char *name);
    mr_error *err; /* the first failure */
    bool failed;
} mr_reading;

static inline void mr_reading_fail(mr_reading *reading, const mr_error *cause) {
    if (!reading->failed) *reading->err = *cause;
    reading->failed = true;
}

static inline bool mr_reading_wants(const mr_reading *reading, const char *name) {
    return !reading->failed || strcmp(name, "id") == 0 || strcmp(name, "metadata") == 0 ||
           strcmp(name, "metadata_json_keys") == 0;
}
