/* The schema that an Avro record was written with, as a graph of types. Its text may be anyone's, so it is
 * parsed here and not by Avro C, which has no bounds, drops logical types, cannot follow a reference to
 * another schema, and never frees a type that holds itself. */
#pragma once

#include <stdint.h>

#include "schemas/json.h"

typedef enum {
    MR_AVRO_NULL,
    MR_AVRO_BOOLEAN,
    MR_AVRO_INT,
    MR_AVRO_LONG,
    MR_AVRO_FLOAT,
    MR_AVRO_DOUBLE,
    MR_AVRO_BYTES,
    MR_AVRO_STRING,
    MR_AVRO_FIXED,
    MR_AVRO_ENUM,
    MR_AVRO_ARRAY,
    MR_AVRO_MAP,
    MR_AVRO_RECORD,
    MR_AVRO_UNION,
} mr_avro_kind;

typedef struct mr_avro_type mr_avro_type;

/* A record's field, a union's branch, or the items of an array or a map. Only a field has a name. */
typedef struct {
    const char *name;
    const mr_avro_type *type;
    bool must_be_understood; /* its writer forbids passing over it, with "must_understand": true */
    bool is_passed_over;     /* for the schema's owner to set, in its record: the reader then skips it */
} mr_avro_part;

struct mr_avro_type {
    mr_avro_kind kind;
    char *name;          /* in full, of a record, an enum or a fixed */
    const char *logical; /* such as "timestamp-micros"; NULL if it has none */
    mr_avro_part *parts;
    size_t n_parts;
    json_t *symbols; /* of an enum: a list of strings */
    int64_t size;    /* of a fixed */
    int64_t scale;   /* of a decimal */
};

/* Starts as {0}. */
typedef struct {
    mr_avro_type *root;   /* of the text that was added last */
    uint64_t fingerprint; /* CRC-64-AVRO of that text's Parsing Canonical Form, if it refers to no other */
    bool is_fitted;       /* for its owner: is_passed_over has been decided */

    mr_avro_type **types;
    size_t n_types, capacity, text_bytes;
    json_t *documents, *names;
} mr_avro_schema;

/* Adds a text, which may use the named types of those before it. Fails with MR_BAD_INPUT, after which the
 * schema can only be freed. */
bool mr_avro_schema_add(mr_avro_schema *schema, mr_str text, mr_error *err);
/* The same for the last text, which must be a record. Spark makes that a union with null, which passes. */
bool mr_avro_schema_parse(mr_avro_schema *schema, mr_str text, mr_error *err);
void mr_avro_schema_free(mr_avro_schema *schema);

/* The record of a schema that was parsed. */
const mr_avro_type *mr_avro_schema_record(const mr_avro_schema *schema);
