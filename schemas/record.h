/* What the four records share. Each maps its struct to or from a jansson object, once; the codec
 * takes that object to or from either format:
 *
 *     struct <-> fields <-> json_format <-> bytes
 *                       <-> avro_format <-> Avro C <-> avro_guard, framing <-> bytes */
#pragma once

#include "engine/request.h"
#include "schemas/codec.h"
#include "schemas/reading.h"

typedef enum { MR_RECORD_JOB, MR_RECORD_RESULT, MR_RECORD_DEAD_LETTER, MR_RECORD_METRIC } mr_record_kind;

/* False if the reading has failed, now or before. */
bool mr_record_read(const mr_codec *codec, mr_record_kind kind, mr_str bytes, mr_reading *reading);

/* Takes the reference to `fields`. JSON has them in their order, and Avro in the schema's. */
void mr_record_write(const mr_codec *codec, mr_record_kind kind, json_t *fields, mr_buf *out);

mr_format mr_codec_format(const mr_codec *codec);

/* Parts that several records have. */
json_t *mr_record_error(const mr_error *error);
json_t *mr_record_source(mr_source source);
void mr_record_set_outcome(json_t *fields, const mr_completion *completion); /* finish reason and counts */
