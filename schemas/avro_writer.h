/* Writes one of our own records as bare Avro, through Avro C. */
#pragma once

#include "schemas/json.h"

typedef struct mr_avro_writer mr_avro_writer;

/* `schema` is the text of one of our .avsc files: each union in it is ["null", T]. */
mr_avro_writer *mr_avro_writer_create(const char *schema, mr_error *err);
void mr_avro_writer_destroy(mr_avro_writer *writer);

/* `fields` must suit the schema, and a missing one is written as null. It leaves the metadata in its Avro
 * shape. */
void mr_avro_write_record(const mr_avro_writer *writer, json_t *fields, mr_buf *out);
