/* What the four records share. Each maps its struct to or from a jansson object, once; the codec
 * takes that object to or from either format:
 *
 *     struct <-> fields <-> json_format                      <-> bytes
 *                       <-> avro_reader, avro_writer, frame  <-> bytes */
#pragma once

#include "engine/request.h"
#include "schemas/codec.h"
#include "schemas/reading.h"

typedef struct {
    mr_str value;
    mr_str schema_id;   /* the value of its MR_SCHEMA_ID_HEADER, or absent */
    bool is_from_kafka; /* a line of a file is never read by the registry, or as bare Avro */
} mr_encoded;

/* False if the reading has failed, now or before. */
bool mr_record_read(mr_codec *codec, mr_record_kind kind, const mr_encoded *record, mr_reading *reading);

/* The fields of a record that a worker wrote to Kafka, or NULL. */
json_t *mr_record_read_output(mr_codec *codec, mr_record_kind kind, mr_str bytes, mr_error *err);
/* Says that such a record cannot be read. It is MR_BAD_INPUT, unless only the registry is to blame. */
bool mr_record_fail_output(const char *what, mr_error *err);

/* Takes the reference to `fields`. JSON has them in their order, and Avro in the schema's. */
void mr_record_write(const mr_codec *codec, mr_record_kind kind, json_t *fields, mr_buf *out);

mr_format mr_codec_format(const mr_codec *codec);
/* The text of the Avro schema that this kind of record is written with. */
const char *mr_codec_schema(const mr_codec *codec, mr_record_kind kind);

/* Parts that several records have. */
json_t *mr_record_error(const mr_error *error);
json_t *mr_record_source(mr_source source);
void mr_record_set_outcome(json_t *fields, const mr_completion *completion); /* finish reason and counts */
