#include "worker/client/feed.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "schemas/job.h"
#include "worker/headers.h"

#define EXCERPT_BYTES 512 /* of a job that is too large: enough to know it by, in the dead letters */

struct mr_feed {
    mr_lines *lines;
    mr_feed_options options;
    uint64_t first_partition; /* differs between batches, so that small ones do not all meet on one worker */
    mr_chunk chunk;           /* owns its records' values and headers */
    size_t capacity;
};

mr_feed *mr_feed_create(mr_lines *lines, const mr_feed_options *options) {
    mr_feed *feed = mr_alloc(1, sizeof *feed);
    mr_str batch = mr_str_of(options->batch);
    *feed =
        (mr_feed){.lines = lines,
                  .options = *options,
                  .first_partition = mr_hash(0, batch.data, batch.size) % (uint64_t)options->n_partitions};
    return feed;
}

static void clear(mr_chunk *chunk) {
    for (size_t i = 0; i < chunk->count; i++) {
        mr_str_free(&chunk->records[i].value);
        rd_kafka_headers_destroy((rd_kafka_headers_t *)chunk->records[i].headers);
    }
    chunk->count = 0;
}

void mr_feed_destroy(mr_feed *feed) {
    if (!feed) return;
    clear(&feed->chunk);
    free(feed->chunk.records);
    free(feed);
}

/* A line that cannot be made Avro goes as it is. */
static mr_str encode(mr_feed *feed, mr_str line) {
    mr_codec *codec = feed->options.codec;
    if (!codec) return mr_str_copy(line);
    mr_job job;
    mr_buf record = {0};
    mr_error err;
    bool ok = mr_job_decode(codec, line, &job, &err) && mr_job_encode(codec, &job, &record, &err);
    mr_job_free(&job);
    if (!ok) mr_buf_add_str(&record, line);
    return mr_buf_take(&record);
}

static void mark_oversize(mr_record *record, int64_t size) {
    mr_header_add_number((rd_kafka_headers_t *)record->headers, MR_HEADER_OVERSIZE, size);
    record->value.size = MR_MIN(record->value.size, EXCERPT_BYTES);
}

static mr_record make_record(mr_feed *feed, const mr_line *line, int64_t row) {
    const mr_feed_options *options = &feed->options;
    rd_kafka_headers_t *headers = rd_kafka_headers_new(4);
    rd_kafka_header_add(headers, MR_HEADER_BATCH, -1, options->batch, -1);
    mr_header_add_number(headers, MR_HEADER_ROW, row);
    mr_header_add_number(headers, MR_HEADER_LINE, line->number);
    uint64_t partition = (feed->first_partition + (uint64_t)row) % (uint64_t)options->n_partitions;
    mr_record record = {
        .topic = options->topic, .partition = (int32_t)partition, .value = line->text, .headers = headers};
    bool was_cut = line->size > (int64_t)line->text.size;
    if (was_cut) mark_oversize(&record, line->size);
    record.value = was_cut ? mr_str_copy(record.value) : encode(feed, record.value);
    return record;
}

static void count_line(mr_chunk *chunk, const mr_line *line) {
    uint64_t seed = mr_hash_mix(mr_hash_mix(chunk->input_hash, (uint64_t)line->number), (uint64_t)line->size);
    chunk->input_hash = mr_hash(seed, line->text.data, line->text.size);
    chunk->total_rows++;
}

const mr_chunk *mr_feed_skip(mr_feed *feed, int64_t rows, mr_error *err) {
    mr_chunk *chunk = &feed->chunk;
    clear(chunk);
    for (int64_t goal = chunk->total_rows + rows; chunk->total_rows < goal && !chunk->is_last;) {
        mr_line line;
        mr_lines_result result = mr_lines_next(feed->lines, -1, &line, err);
        if (result == MR_LINES_FAILED) return NULL;
        if (result == MR_LINES_LINE) count_line(chunk, &line);
        chunk->is_last = result == MR_LINES_END;
    }
    return chunk;
}

mr_chunk *mr_feed_next(mr_feed *feed, size_t max_bytes, int timeout_ms, mr_error *err) {
    mr_chunk *chunk = &feed->chunk;
    clear(chunk);
    int64_t deadline_ms = mr_clock_ms() + timeout_ms;
    for (size_t bytes = 0; bytes < max_bytes;) {
        chunk->records = mr_grow(chunk->records, &feed->capacity, chunk->count + 2, sizeof *chunk->records);
        mr_line line;
        int64_t left_ms = deadline_ms - mr_clock_ms();
        mr_lines_result result = mr_lines_next(feed->lines, (int)MR_MAX(left_ms, 0), &line, err);
        if (result == MR_LINES_FAILED) return NULL;
        chunk->is_last = result == MR_LINES_END;
        if (result != MR_LINES_LINE) break;
        if (chunk->total_rows == MR_MAX_BATCH_JOBS) {
            mr_error_set(err, MR_BAD_INPUT, "a batch holds at most %" PRId64 " jobs: split the file",
                         (int64_t)MR_MAX_BATCH_JOBS);
            return NULL;
        }
        mr_record *record = &chunk->records[chunk->count++];
        *record = make_record(feed, &line, chunk->total_rows);
        count_line(chunk, &line);
        chunk->total_bytes += (int64_t)record->value.size;
        bytes += mr_record_size(record);
    }
    return chunk;
}

bool mr_feed_shrink(mr_feed *feed, mr_error *err) {
    for (size_t i = 0; i < feed->chunk.count; i++) {
        mr_record *record = &feed->chunk.records[i];
        if (!record->too_large) continue;
        if (mr_header_number(record->headers, MR_HEADER_OVERSIZE) >= 0) {
            return mr_fail(err, MR_SYSTEM,
                           "%s refuses a record of only %zu bytes: raise its max.message.bytes",
                           record->topic, record->value.size);
        }
        mark_oversize(record, (int64_t)record->value.size);
        record->too_large = false;
    }
    return true;
}
