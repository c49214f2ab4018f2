/* The dead-letter record, which keeps a failed job as it arrived: dead_letter.avsc. */
#pragma once

#include "schemas/codec.h"

/* Borrows all that it points to. */
typedef struct {
    mr_str id; /* as in the job's result */
    const mr_error *error;
    mr_source source;
    mr_str key, value; /* of the job's Kafka record: any bytes, or absent */
} mr_dead_letter;

/* Where the record would be past `max_bytes`, cuts the ends off the value and the key, and says so in
 * the record. The other fields are never cut: with a valid id they take under 32 KiB. */
void mr_dead_letter_encode(mr_codec *codec, const mr_dead_letter *letter, size_t max_bytes, mr_buf *out);
