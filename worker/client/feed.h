/* Turns a file's jobs into the records of a batch, a chunk at a time. Every one becomes a record, broken or
 * not, so that it is a worker that answers it, in the same words however the job travelled. */
#pragma once

#include "producer/producer.h"
#include "schemas/codec.h"
#include "worker/client/input/job_file.h"

typedef struct {
    const char *batch, *topic; /* outlive the feed */
    int n_partitions;          /* rows take them in turn */
    mr_codec *codec;           /* to write Avro with; if it is NULL, jobs go as JSON */
} mr_feed_options;

/* How far a file has been read. Starts as {0}. */
typedef struct {
    int64_t rows;
    uint64_t hash; /* of those jobs and their lines, whatever the line ends */
    bool is_last;
} mr_feed_mark;

typedef struct {
    mr_record *records; /* with room for one more, which the caller may fill */
    size_t count;
    mr_feed_mark mark; /* of all that has been read */
    bool is_last;
} mr_chunk;

typedef struct mr_feed mr_feed;

/* `file` and the codec outlive the feed. */
mr_feed *mr_feed_create(mr_job_file *file, const mr_feed_options *options);
void mr_feed_destroy(mr_feed *feed);

/* Which rows an earlier run left unanswered. */
typedef struct {
    bool (*is_missing)(const void *context, int64_t row);
    const void *context;
} mr_feed_gaps;

/* Call it first, if at all. Reads as far as an earlier run did, however long that takes, and finds whether
 * the input is the same. Rows in `gaps`, which may be NULL, are kept in memory for the next chunks. */
bool mr_feed_catch_up(mr_feed *feed, mr_feed_mark earlier, const mr_feed_gaps *gaps, bool *is_same,
                      mr_error *err);

/* Reads until the records pass `max_bytes`, the file ends, or a pipe has kept it waiting for `timeout_ms`.
 * The chunk may be empty, and lasts until the next call. */
mr_chunk *mr_feed_next(mr_feed *feed, size_t max_bytes, int timeout_ms, mr_error *err);

/* Replaces each job of the chunk that came back too_large by its beginning and a header that says so.
 * Fails if one had been replaced already. */
bool mr_feed_shrink(mr_feed *feed, mr_error *err);
