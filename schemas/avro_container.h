/* The framing of Avro's object container files, in memory:
 *
 *     Obj 01 | a map with the schema and the codec | marker
 *     count | size | that many bytes of packed records | marker         again and again
 *
 * The bytes may be anyone's. Avro C's reader believes their sizes, and cannot take them a piece at a time. */
#pragma once

#include "base/limits.h"
#include "schemas/avro_schema.h"

#define MR_AVRO_MAGIC "Obj\x01"
#define MR_AVRO_MARKER_BYTES 16

/* Starts as {0}. */
typedef struct {
    mr_avro_schema schema;
    enum { MR_AVRO_PLAIN, MR_AVRO_DEFLATE, MR_AVRO_SNAPPY } codec;
    char marker[MR_AVRO_MARKER_BYTES];
} mr_avro_container;

/* After MR_AVRO_WHOLE, *size is how many of the bytes it took. MR_AVRO_BROKEN comes with an error. */
typedef enum { MR_AVRO_WHOLE, MR_AVRO_UNFINISHED, MR_AVRO_BROKEN } mr_avro_outcome;

/* The caller frees the schema either way. */
mr_avro_outcome mr_avro_read_header(mr_avro_container *container, mr_str bytes, size_t *size, mr_error *err);

typedef struct {
    int64_t count;
    mr_str packed;
} mr_avro_block;

mr_avro_outcome mr_avro_read_block(const mr_avro_container *container, mr_str bytes, mr_avro_block *block,
                                   size_t *size, mr_error *err);

/* Replaces what `records` held. */
bool mr_avro_unpack(const mr_avro_container *container, const mr_avro_block *block, mr_buf *records,
                    mr_error *err);

/* Each appends. The codec is deflate, which every reader has. */
void mr_avro_write_header(mr_buf *out, const char *schema);
void mr_avro_write_block(mr_buf *out, int64_t count, mr_str records);
