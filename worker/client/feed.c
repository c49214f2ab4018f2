#include "worker/client/feed.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/progress.h"
#include "schemas/job.h"
#include "worker/headers.h"

#define EXCERPT_BYTES 512 /* of a job that is too large: enough to know it by, in the dead letters */

struct mr_feed {
    mr_job_file *file;
    mr_feed_options options;
    uint64_t first_partition; /* differs between batches, so that small ones do not all meet on one worker */
    mr_chunk chunk;           /* owns its records' values and headers */
    size_t capacity;
    mr_record *kept; /* of an earlier run's gaps; those from n_given on are owned */
    size_t n_kept, n_given, kept_capacity;
};

mr_feed *mr_feed_create(mr_job_file *file, const mr_feed_options *options) {
    mr_feed *feed = mr_alloc(1, sizeof *feed);
    mr_str batch = mr_str_of(options->batch);
    *feed =
        (mr_feed){.file = file,
                  .options = *options,
                  .first_partition = mr_hash(0, batch.data, batch.size) % (uint64_t)options->n_partitions};
    return feed;
}

static void free_record(mr_record *record) {
    mr_str_free(&record->value);
    rd_kafka_headers_destroy((rd_kafka_headers_t *)record->headers);
}

static void clear(mr_chunk *chunk) {
    for (size_t i = 0; i < chunk->count; i++) free_record(&chunk->records[i]);
    chunk->count = 0;
}

void mr_feed_destroy(mr_feed *feed) {
    if (!feed) return;
    clear(&feed->chunk);
    for (size_t i = feed->n_given; i < feed->n_kept; i++) free_record(&feed->kept[i]);
    free(feed->kept);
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

static rd_kafka_headers_t *make_headers(const mr_feed *feed, const mr_file_job *job, int64_t row) {
    rd_kafka_headers_t *headers = rd_kafka_headers_new(4);
    rd_kafka_header_add(headers, MR_HEADER_BATCH, -1, feed->options.batch, -1);
    mr_header_add_number(headers, MR_HEADER_ROW, row);
    if (job->line) mr_header_add_number(headers, MR_HEADER_LINE, job->line);
    if (job->number != job->line) mr_header_add_number(headers, MR_HEADER_NAME, job->number);
    if (job->fault.status != MR_OK) mr_header_add_fault(headers, &job->fault);
    if (job->openai.count > 0) {
        mr_buf part = {0};
        mr_openai_part_print(&part, &job->openai);
        rd_kafka_header_add(headers, MR_HEADER_OPENAI, -1, part.data, -1);
        mr_buf_free(&part);
    }
    return headers;
}

/* Of the job that was read last. */
static mr_record make_record(mr_feed *feed, const mr_file_job *job) {
    const mr_feed_options *options = &feed->options;
    int64_t row = feed->chunk.mark.rows - 1;
    uint64_t partition = (feed->first_partition + (uint64_t)row) % (uint64_t)options->n_partitions;
    mr_record record = {.topic = options->topic,
                        .partition = (int32_t)partition,
                        .value = job->text,
                        .headers = make_headers(feed, job, row)};
    bool is_oversize = job->text.size > MR_MAX_JOB_BYTES;
    if (is_oversize) mark_oversize(&record, (int64_t)job->text.size);
    record.value =
        is_oversize || job->fault.status != MR_OK ? mr_str_copy(record.value) : encode(feed, record.value);
    return record;
}

/* A fault's wording is left out, so that a later release can resume. */
static uint64_t hash_job(uint64_t seed, const mr_file_job *job) {
    const int64_t facts[] = {job->line,
                             job->number,
                             job->fault.status != MR_OK,
                             job->openai.count,
                             job->openai.shape.route,
                             job->openai.shape.in_base64};
    for (size_t i = 0; i < MR_COUNT(facts); i++) seed = mr_hash_mix(seed, (uint64_t)facts[i]);
    return mr_hash(seed, job->text.data, job->text.size);
}

static mr_read_result read_job(mr_feed *feed, int timeout_ms, const mr_file_job **job, mr_error *err) {
    mr_feed_mark *mark = &feed->chunk.mark;
    mr_read_result result = mr_job_file_next(feed->file, timeout_ms, job, err);
    mark->is_last = result == MR_READ_END;
    if (result != MR_READ_OK) return result;
    mark->hash = hash_job(mark->hash, *job);
    if (++mark->rows <= MR_MAX_BATCH_JOBS) return result;
    mr_error_set(err, MR_BAD_INPUT, "a batch holds at most %" PRId64 " jobs: split the file",
                 (int64_t)MR_MAX_BATCH_JOBS);
    return MR_READ_FAILED;
}

/* Where the earlier run met the end, this one tries for a row more, which must not be there. */
bool mr_feed_catch_up(mr_feed *feed, mr_feed_mark earlier, const mr_feed_gaps *gaps, bool *is_same,
                      mr_error *err) {
    const mr_feed_mark *mark = &feed->chunk.mark;
    mr_progress *progress = mr_progress_create("checking", MR_PROGRESS_ROWS, 0, earlier.rows);
    mr_read_result result = MR_READ_OK;
    while (result == MR_READ_OK && mark->rows - earlier.is_last < earlier.rows) {
        const mr_file_job *job = NULL;
        result = read_job(feed, -1, &job, err);
        if (result == MR_READ_OK && gaps && gaps->is_missing(gaps->context, mark->rows - 1)) {
            feed->kept = mr_grow(feed->kept, &feed->kept_capacity, feed->n_kept + 1, sizeof *feed->kept);
            feed->kept[feed->n_kept++] = make_record(feed, job);
        }
        mr_progress_update(progress, mark->rows);
    }
    mr_progress_destroy(progress);
    *is_same = mark->rows == earlier.rows && mark->hash == earlier.hash;
    return result != MR_READ_FAILED;
}

static mr_read_result take_record(mr_feed *feed, int timeout_ms, mr_record *record, mr_error *err) {
    if (feed->n_given < feed->n_kept) {
        *record = feed->kept[feed->n_given++];
        return MR_READ_OK;
    }
    const mr_file_job *job = NULL;
    mr_read_result result = read_job(feed, timeout_ms, &job, err);
    if (result == MR_READ_OK) *record = make_record(feed, job);
    return result;
}

mr_chunk *mr_feed_next(mr_feed *feed, size_t max_bytes, int timeout_ms, mr_error *err) {
    mr_chunk *chunk = &feed->chunk;
    clear(chunk);
    int64_t deadline_ms = mr_clock_ms() + timeout_ms;
    for (size_t bytes = 0; bytes < max_bytes; bytes += mr_record_size(&chunk->records[chunk->count++])) {
        chunk->records = mr_grow(chunk->records, &feed->capacity, chunk->count + 2, sizeof *chunk->records);
        int64_t left_ms = deadline_ms - mr_clock_ms();
        mr_read_result result =
            take_record(feed, (int)MR_MAX(left_ms, 0), &chunk->records[chunk->count], err);
        if (result == MR_READ_FAILED) return NULL;
        chunk->is_last = result == MR_READ_END;
        if (result != MR_READ_OK) break;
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
