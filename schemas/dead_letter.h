/* The dead-letter record, which keeps a failed job as it arrived: dead_letter.avsc. */
#pragma once

#include "schemas/codec.h"

/* Borrows all that it points to. */
typedef struct {
    mr_str id; /* as in the job's result */
    const mr_error *error;
    mr_source source;
    mr_str key, value; /* of the job's Kafka record: any bytes, or absent */
    mr_str schema_id;  /* the value of its MR_SCHEMA_ID_HEADER, or absent */
} mr_dead_letter;

/* Where the record would be past `max_bytes`, cuts the ends off the value and the key, and says so in
 * the record. The other fields are never cut: with a valid id they take under 32 KiB. */
void mr_dead_letter_encode(mr_codec *codec, const mr_dead_letter *letter, size_t max_bytes, mr_buf *out);

/* A dead letter that was read back. Owns its strings, of which the key, value and schema_id may be absent. */
typedef struct {
    mr_str id, code;
    mr_str key, value, schema_id;
    mr_str topic;
    int32_t partition;
    int64_t offset;
    bool truncated;
} mr_stored_letter;

/* Reads either format. Fails with MR_BAD_INPUT or MR_UNAVAILABLE, and `letter` then holds nothing. */
bool mr_dead_letter_decode(mr_codec *codec, mr_str bytes, mr_stored_letter *letter, mr_error *err);
void mr_stored_letter_free(mr_stored_letter *letter);
