/* Turns a file's lines into the records of a batch, a chunk at a time. Every line becomes a record, broken
 * or not, so that it is a worker that answers it, in the same words however the job travelled. */
#pragma once

#include "producer/producer.h"
#include "schemas/codec.h"
#include "worker/client/lines.h"

typedef struct {
    const char *batch, *topic; /* outlive the feed */
    int n_partitions;          /* rows take them in turn */
    mr_codec *codec;           /* to write Avro with; if it is NULL, lines go as they are */
} mr_feed_options;

typedef struct {
    mr_record *records; /* with room for one more, which the caller may fill */
    size_t count;
    int64_t total_rows, total_bytes; /* of every chunk so far; the bytes of their values */
    uint64_t input_hash;             /* of all lines so far and their numbers, whatever their line ends */
    bool is_last;
} mr_chunk;

typedef struct mr_feed mr_feed;

/* `lines` and the codec outlive the feed. */
mr_feed *mr_feed_create(mr_lines *lines, const mr_feed_options *options);
void mr_feed_destroy(mr_feed *feed);

/* Reads until the records pass `max_bytes`, the file ends, or a pipe has kept it waiting for `timeout_ms`.
 * The chunk may be empty, and lasts until the next call. */
mr_chunk *mr_feed_next(mr_feed *feed, size_t max_bytes, int timeout_ms, mr_error *err);

/* Reads past `rows` rows, or to the file's end, however long that takes. The chunk is empty. */
const mr_chunk *mr_feed_skip(mr_feed *feed, int64_t rows, mr_error *err);

/* Replaces each job of the chunk that came back too_large by its beginning and a header that says so.
 * Fails if one had been replaced already. */
bool mr_feed_shrink(mr_feed *feed, mr_error *err);
