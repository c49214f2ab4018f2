/* A whole record as bare Avro, with no framing: the bridge between Avro C's values and jansson's.
 *
 * Records and maps are objects, a union is its branch, an enum is its symbol, and bytes are a string.
 * Reading follows the writer's schema alone, and fields are then found by name, so no schema resolution
 * is needed: Avro C's ignores defaults. */
#pragma once

#include "schemas/avro_schema.h"
#include "schemas/reading.h"

void mr_avro_read_record(mr_reading *reading, const mr_avro_schema *writer, mr_str body);

/* `fields` must suit the schema, whose unions must be ["null", T]. A missing field is written as null.
 * It leaves the metadata in its Avro shape. */
void mr_avro_write_record(mr_buf *out, const mr_avro_schema *schema, json_t *fields);
