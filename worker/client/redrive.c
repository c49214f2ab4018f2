#include "worker/client/redrive.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/progress.h"
#include "schemas/dead_letter.h"
#include "worker/batches/cancellations.h"
#include "worker/batches/counter.h"
#include "worker/batches/record.h"
#include "worker/client/batches_topic.h"
#include "worker/client/redrive_marks.h"
#include "worker/client/standing.h"
#include "worker/headers.h"
#include "worker/name.h"

#define POLL_MS 100
#define MAX_WARNINGS 10 /* the rest are only counted */

typedef struct {
    int32_t partition;
    int64_t offset;
} place;

typedef struct {
    mr_cluster *cluster;
    const char *batch;
    char *writer;
    mr_codec *codec;
    mr_producer *producer;
    mr_counter *counter;
    mr_progress *progress;
    mr_redrive_counts committed;
    place *refused; /* letters whose jobs are too large for the jobs topic */
    size_t n_refused, refused_capacity;

    /* What the turn began with. */
    mr_redrive_marks *marks;
    mr_cancellations *cancellations;
    mr_standing *standing; /* if there is a batch */

    /* The chunk in hand, which owns its jobs. */
    int64_t *offsets; /* the marks that it would leave */
    size_t n_partitions;
    bool has_moved;
    mr_record *records;
    place *places; /* of the letter that each job came from */
    size_t n_jobs, records_capacity, places_capacity, bytes;
    mr_redrive_counts counts;
} redrive;

/* ---- A letter ---- */

static rd_kafka_headers_t *job_headers(const rd_kafka_headers_t *old, const mr_stored_letter *letter) {
    rd_kafka_headers_t *headers = old ? rd_kafka_headers_copy(old) : rd_kafka_headers_new(2);
    int64_t attempt = mr_header_number(old, MR_HEADER_ATTEMPT);
    rd_kafka_header_remove(headers, MR_HEADER_ATTEMPT);
    mr_header_add_number(headers, MR_HEADER_ATTEMPT, MR_MAX(attempt, 0) + 1);
    /* A job may have been named by its offset, which is about to change. */
    if (!mr_header_text(old, MR_HEADER_LINE).data && !mr_header_text(old, MR_HEADER_NAME).data) {
        rd_kafka_header_add(headers, MR_HEADER_NAME, -1, letter->id.data, (ssize_t)letter->id.size);
    }
    rd_kafka_header_remove(headers, MR_SCHEMA_ID_HEADER);
    if (letter->schema_id.data) {
        rd_kafka_header_add(headers, MR_SCHEMA_ID_HEADER, -1, letter->schema_id.data,
                            (ssize_t)letter->schema_id.size);
    }
    return headers;
}

static void add_job(redrive *run, place from, const rd_kafka_headers_t *headers,
                    const mr_stored_letter *letter) {
    bool has_partition =
        letter->partition >= 0 && letter->partition < mr_cluster_partitions(run->cluster, MR_TOPIC_JOBS);
    mr_record job = {.topic = mr_cluster_topics(run->cluster).name[MR_TOPIC_JOBS],
                     .partition = has_partition ? letter->partition : MR_ANY_PARTITION,
                     .key = mr_str_copy(letter->key),
                     .value = mr_str_copy(letter->value),
                     .headers = job_headers(headers, letter)};
    run->records = mr_grow(run->records, &run->records_capacity, run->n_jobs + 1, sizeof *run->records);
    run->places = mr_grow(run->places, &run->places_capacity, run->n_jobs + 1, sizeof *run->places);
    run->records[run->n_jobs] = job;
    run->places[run->n_jobs++] = from;
    run->bytes += mr_record_size(&job);
    run->counts.sent++;
}

/* NULL if the letter's job can be sent. */
static const char *find_flaw(const redrive *run, place from, const rd_kafka_headers_t *headers,
                             const mr_stored_letter *letter) {
    if (letter->truncated || !letter->value.data || mr_header_number(headers, MR_HEADER_OVERSIZE) >= 0 ||
        mr_header_text(headers, MR_HEADER_FAULT).data) {
        return "it does not hold the whole job";
    }
    if (!mr_str_is(letter->topic, mr_cluster_topics(run->cluster).name[MR_TOPIC_JOBS])) {
        return "its job came from another topic";
    }
    for (size_t i = 0; i < run->n_refused; i++) {
        if (run->refused[i].partition == from.partition && run->refused[i].offset == from.offset) {
            return "its job is too large for the jobs topic";
        }
    }
    return NULL;
}

static void leave(redrive *run, place from, const char *flaw) {
    if (run->committed.unusable + run->counts.unusable++ >= MAX_WARNINGS) return;
    mr_progress_clear(run->progress);
    mr_log(MR_LOG_WARNING, "leaving the dead letter at partition %d, offset %" PRId64 ": %s", from.partition,
           from.offset, flaw);
}

/* A letter that is left is left for good, and this one may only need another flag. The failure is final,
 * since the codec has already waited for the registry. */
static bool check_schema(const redrive *run, place from, mr_str value, mr_error *err) {
    if (mr_codec_check_schema(run->codec, MR_RECORD_DEAD_LETTER, value, err)) return true;
    err->status = MR_SYSTEM;
    return mr_fail_in(err, "stopped at the dead letter at partition %d, offset %" PRId64, from.partition,
                      from.offset);
}

static bool take_letter(redrive *run, const rd_kafka_message_t *record, mr_error *err) {
    place from = {record->partition, record->offset};
    if ((size_t)from.partition >= run->n_partitions) return true; /* a new one, for the next redrive */
    run->offsets[from.partition] = from.offset + 1;
    run->has_moved = true;
    rd_kafka_headers_t *headers = NULL;
    if (rd_kafka_message_headers(record, &headers)) headers = NULL;
    mr_str batch = mr_header_text(headers, MR_HEADER_BATCH);
    if ((run->batch && !mr_str_is(batch, run->batch)) ||
        from.offset < mr_redrive_marks_get(run->marks, batch, from.partition)) {
        return true;
    }
    if (mr_cancellations_has(run->cancellations, batch)) {
        run->counts.cancelled++;
        return true;
    }
    mr_str value = {record->payload, record->len};
    if (!check_schema(run, from, value, err)) return false;
    mr_stored_letter letter = {0};
    bool is_read = mr_dead_letter_decode(run->codec, value, &letter, err);
    const char *flaw = is_read ? find_flaw(run, from, headers, &letter) : err->message;
    if (flaw) {
        leave(run, from, flaw);
    } else {
        add_job(run, from, headers, &letter);
    }
    mr_stored_letter_free(&letter);
    return true;
}

/* ---- A chunk ---- */

static void end_chunk(redrive *run, bool has_committed) {
    for (size_t i = 0; i < run->n_jobs; i++) {
        mr_record *job = &run->records[i];
        if (job->too_large) {
            run->refused =
                mr_grow(run->refused, &run->refused_capacity, run->n_refused + 1, sizeof *run->refused);
            run->refused[run->n_refused++] = run->places[i];
        }
        mr_str_free(&job->key);
        mr_str_free(&job->value);
        rd_kafka_headers_destroy((rd_kafka_headers_t *)job->headers);
    }
    if (has_committed) {
        run->committed.sent += run->counts.sent;
        run->committed.cancelled += run->counts.cancelled;
        run->committed.unusable += run->counts.unusable;
    }
    run->counts = (mr_redrive_counts){0};
    run->n_jobs = run->bytes = 0;
    run->has_moved = false;
}

static bool commit_chunk(redrive *run, mr_error *err) {
    for (size_t i = 0; i < run->n_jobs; i++) {
        const rd_kafka_headers_t *headers = run->records[i].headers;
        mr_counter_add(run->counter, &(mr_counted_job){.batch = mr_header_text(headers, MR_HEADER_BATCH),
                                                       .row = mr_header_number(headers, MR_HEADER_ROW),
                                                       .kind = MR_COUNT_REDRIVEN});
    }
    size_t n_totals = 0, count = run->n_jobs;
    const mr_record *totals = mr_counter_records(run->counter, mr_clock_unix_ms(), &n_totals);
    run->records = mr_grow(run->records, &run->records_capacity, count + n_totals + 1, sizeof *run->records);
    for (size_t i = 0; i < n_totals; i++) run->records[count++] = totals[i];
    mr_buf key = {0}, value = {0};
    mr_buf_printf(&key, MR_REDRIVE_PREFIX "%s", run->batch ? run->batch : "");
    mr_redrive_marks_encode(run->offsets, run->n_partitions, &value);
    run->records[count++] = mr_batches_order(run->cluster, &key, &value);

    bool ok = mr_producer_commit(run->producer,
                                 &(mr_transaction){.records = run->records, .n_records = count}, err);
    mr_counter_end(run->counter, ok);
    if (ok) end_chunk(run, true);
    mr_progress_update(run->progress, run->committed.sent);
    mr_buf_free(&key);
    mr_buf_free(&value);
    return ok;
}

/* ---- A turn ---- */

static bool visit(void *context, mr_str key, mr_str value, mr_error *err) {
    redrive *run = context;
    mr_cancellations_read(run->cancellations, key, value);
    return mr_redrive_marks_read(run->marks, key, value, err) &&
           (!run->standing || mr_standing_visit(run->standing, key, value, err));
}

/* Starts from the stored marks. A chunk that is still in hand went through if they are the ones it carried.
 */
static bool find_start(redrive *run, mr_error *err) {
    mr_topics topics = mr_cluster_topics(run->cluster);
    if (run->standing && !mr_standing_check_exists(run->standing, topics.name[MR_TOPIC_BATCHES], err))
        return false;
    int64_t *ends = mr_cluster_end_offsets(run->cluster, MR_TOPIC_DEAD_LETTERS, err);
    if (!ends) return false;
    bool went_through = true, is_past_end = false;
    for (size_t i = 0; i < run->n_partitions; i++) {
        int64_t mark = mr_redrive_marks_get(run->marks, mr_str_of(run->batch), (int32_t)i);
        went_through = went_through && mark == run->offsets[i];
        is_past_end = is_past_end || mr_redrive_marks_highest(run->marks, (int32_t)i) > ends[i];
        run->offsets[i] = mark;
    }
    free(ends);
    end_chunk(run, went_through);
    return !is_past_end ||
           mr_fail(err, MR_BAD_INPUT,
                   "an earlier redrive went past the end of %s, so that was deleted and made again: write a "
                   "tombstone under each key of %s that starts with " MR_REDRIVE_PREFIX,
                   topics.name[MR_TOPIC_DEAD_LETTERS], topics.name[MR_TOPIC_BATCHES]);
}

static bool send_letters(redrive *run, mr_error *err) {
    mr_reader *reader =
        mr_cluster_reader(run->cluster, MR_TOPIC_DEAD_LETTERS, run->offsets, run->n_partitions, NULL, err);
    bool ok = reader != NULL;
    while (ok && !mr_reader_has_caught_up(reader)) {
        const rd_kafka_message_t *record = NULL;
        ok = mr_reader_next(reader, POLL_MS, &record, err) && (!record || take_letter(run, record, err)) &&
             (run->bytes < MR_MAX_TRANSACTION_BYTES || commit_chunk(run, err));
    }
    mr_reader_destroy(reader);
    return ok && (!run->has_moved || commit_chunk(run, err));
}

static bool take_turn(redrive *run, mr_error *err) {
    run->marks = mr_redrive_marks_create();
    run->cancellations = mr_cancellations_create();
    run->standing = run->batch ? mr_standing_create(run->batch, 0) : NULL;
    bool ok = mr_producer_prepare(run->producer, err) &&
              mr_batches_read(run->cluster, MR_BATCHES_ORDERS, (mr_batches_visitor){visit, run}, err) &&
              find_start(run, err) && send_letters(run, err);
    mr_standing_destroy(run->standing);
    mr_cancellations_destroy(run->cancellations);
    mr_redrive_marks_destroy(run->marks);
    return ok;
}

static bool begin(redrive *run, mr_error *err) {
    mr_cluster *cluster = run->cluster;
    if ((run->batch && !mr_name_check(run->batch, "a batch's name", err)) ||
        !mr_cluster_open(cluster, MR_TOPIC_DEAD_LETTERS, false, err) ||
        !mr_cluster_open(cluster, MR_TOPIC_JOBS, false, err) ||
        !mr_cluster_open(cluster, MR_TOPIC_BATCHES, false, err)) {
        return false;
    }
    const char *topic = mr_cluster_topics(cluster).name[MR_TOPIC_BATCHES];
    run->n_partitions = (size_t)mr_cluster_partitions(cluster, MR_TOPIC_DEAD_LETTERS);
    run->offsets = mr_alloc(run->n_partitions, sizeof *run->offsets);
    run->writer = mr_name_unique("redrive");
    run->counter = mr_counter_create(&(mr_counter_options){
        topic, mr_progress_partition(mr_cluster_partitions(cluster, MR_TOPIC_BATCHES)), run->writer, "", ""});
    run->progress = mr_progress_create("sending back", MR_PROGRESS_ROWS, 0, 0);
    run->codec = mr_cluster_client_codec(cluster, MR_FORMAT_JSON, false, err);
    char *id = mr_sprintf("%s/redrive", topic);
    run->producer = run->codec ? mr_cluster_producer(cluster, id, err) : NULL;
    free(id);
    return run->producer != NULL;
}

bool mr_redrive(mr_cluster *cluster, const char *batch, mr_redrive_counts *counts, mr_error *err) {
    redrive run = {.cluster = cluster, .batch = batch};
    bool ok = begin(&run, err);
    for (int failures = 0; ok && !take_turn(&run, err);) ok = mr_batches_should_retry(err, &failures);
    end_chunk(&run, false);
    *counts = run.committed;
    mr_progress_destroy(run.progress);
    mr_producer_destroy(run.producer);
    mr_codec_destroy(run.codec);
    mr_counter_destroy(run.counter);
    free(run.writer);
    free(run.offsets);
    free(run.records);
    free(run.places);
    free(run.refused);
    return ok;
}
