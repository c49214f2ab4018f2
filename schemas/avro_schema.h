/* The schema that an Avro record was written with. */
#pragma once

#include <avro.h>
#include <stdint.h>

#include "base/buf.h"

typedef struct {
    avro_schema_t schema; /* a record */
    avro_value_iface_t *values;
    uint64_t fingerprint; /* CRC-64-AVRO of its Parsing Canonical Form */
} mr_avro_schema;

/* `out` starts as {0}, and is freed either way. */
bool mr_avro_schema_parse(mr_str text, mr_avro_schema *out, mr_error *err);
void mr_avro_schema_free(mr_avro_schema *schema);
