#include "worker/client/local.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "worker/client/feed.h"

#define BATCH "local"
#define BROKER_BYTES (5 << 20)
#define RECORD_BYTES 1000000  /* librdkafka's message.max.bytes */
#define ROW_FRAMING_BYTES 128 /* at most */
#define JOB_WINDOW_BYTES (2 << 20)
#define RESULT_WINDOW_BYTES (1 << 20)
#define MAX_WAIT_MS 1000

/* Each bound can be passed by one record, and a fetch starts at the beginning of a batch of records. */
_Static_assert(JOB_WINDOW_BYTES + 2 * RECORD_BYTES < BROKER_BYTES, "the broker could drop jobs");
_Static_assert(RESULT_WINDOW_BYTES + MR_MAX_TRANSACTION_BYTES + 2 * RECORD_BYTES < BROKER_BYTES,
               "the broker could drop results");

typedef struct {
    mr_job_file *file;
    mr_journal *journal;
    const char *answerer;
    mr_waker *waker;
    mr_cluster *cluster;
    mr_codec *codec;
    mr_feed *feed;
    mr_producer *producer;
    mr_service *service;
    mr_reader *reader;
    mr_collector *collector;
    int64_t fed_rows, fed_bytes;
    int64_t header_bytes; /* the most of any job so far */
    bool has_fed_all;
    int64_t collected_bytes; /* of results, when the collector last had them all */
} local_run;

static bool is_missing(const void *journal, int64_t row) {
    return !mr_journal_has_row(journal, row);
}

static bool catch_up(local_run *run, mr_error *err) {
    const mr_journal_past *past = mr_journal_get_past(run->journal);
    if (!past->answerer) return true;
    if (strcmp(past->answerer, run->answerer) != 0) {
        bool is_of_workers = mr_starts_with(mr_str_of(past->answerer), MR_JOURNAL_BATCH_PREFIX);
        return mr_journal_refuse(run->journal,
                                 is_of_workers
                                     ? "by workers, with --brokers"
                                     : "with another model, or with other settings that change its answers",
                                 err);
    }
    bool is_same = false;
    if (!mr_feed_catch_up(run->feed, past->fed, &(mr_feed_gaps){is_missing, run->journal}, &is_same, err))
        return false;
    if (!is_same)
        return mr_journal_refuse(run->journal, "from another input, or with other flags for its jobs", err);
    if (!past->is_done)
        mr_log(MR_LOG_INFO, "resuming: %" PRId64 " jobs are answered already", past->n_results);
    return true;
}

static bool open_feed(local_run *run, mr_error *err) {
    if (!(run->waker = mr_waker_create(err)) || !(run->cluster = mr_cluster_create_local(err))) return false;
    /* Jobs go as JSON: making them Avro would only have them decoded twice. */
    mr_feed_options feeding = {BATCH, mr_cluster_topics(run->cluster).name[MR_TOPIC_JOBS], 1, NULL};
    run->feed = mr_feed_create(run->file, &feeding);
    return true;
}

static bool begin(local_run *run, mr_engine *engine, const mr_service_options *options, mr_output *output,
                  mr_error *err) {
    return mr_journal_begin(run->journal, run->answerer, err) &&
           (run->codec = mr_codec_create(MR_FORMAT_JSON, err)) &&
           (run->collector = mr_collector_create(BATCH, run->codec, output, true)) &&
           mr_collector_resume(run->collector, run->journal, err) &&
           (run->producer = mr_cluster_producer(run->cluster, BATCH, err)) &&
           (run->reader = mr_cluster_reader(run->cluster, MR_TOPIC_RESULTS, NULL, 0, run->waker, err)) &&
           (run->service = mr_service_create(options, run->cluster, engine, run->waker, err));
}

static mr_worker_totals worker_totals(const local_run *run) {
    return mr_worker_get_totals(mr_service_worker(run->service));
}

/* 0 until the window is half empty, so that it is filled in few transactions. */
static size_t room_for_jobs(const local_run *run) {
    mr_worker_totals totals = worker_totals(run);
    int64_t waiting = run->fed_bytes - totals.taken_bytes +
                      (run->fed_rows - totals.taken_jobs) * (run->header_bytes + ROW_FRAMING_BYTES);
    return run->has_fed_all || waiting > JOB_WINDOW_BYTES / 2 ? 0 : (size_t)(JOB_WINDOW_BYTES - waiting);
}

/* *is_starved: there is still room, but the input has nothing for now. */
static bool feed(local_run *run, bool *is_starved, mr_error *err) {
    size_t room = room_for_jobs(run);
    *is_starved = false;
    if (room == 0) return true;
    mr_chunk *chunk = mr_feed_next(run->feed, room, 0, err);
    if (!chunk) return false;
    mr_transaction transaction = {.records = chunk->records, .n_records = chunk->count};
    if (chunk->count > 0 || chunk->is_last) mr_journal_add_mark(run->journal, chunk->mark);
    if (chunk->count > 0) {
        while (!mr_producer_prepare(run->producer, err)) {
            if (err->status != MR_UNAVAILABLE) return false;
        }
        if (!mr_producer_commit(run->producer, &transaction, err)) return false;
    }
    run->fed_rows += (int64_t)chunk->count;
    for (const mr_record *record = chunk->records; record < chunk->records + chunk->count; record++) {
        run->fed_bytes += (int64_t)record->value.size;
        run->header_bytes = MR_MAX(run->header_bytes, (int64_t)(mr_record_size(record) - record->value.size));
    }
    mr_collector_set_estimate(run->collector, mr_job_file_estimate(run->file, chunk->mark.rows));
    run->has_fed_all = chunk->is_last;
    if (chunk->is_last) mr_collector_seal(run->collector, chunk->mark.rows);
    *is_starved = chunk->count == 0 && !chunk->is_last;
    return true;
}

static bool work(local_run *run, int *wait_ms, mr_error *err) {
    mr_outbox_totals committed = worker_totals(run).committed;
    if (mr_collector_tally(run->collector).results >= committed.jobs) {
        run->collected_bytes = committed.result_bytes;
    }
    *wait_ms = MAX_WAIT_MS;
    return committed.result_bytes - run->collected_bytes > RESULT_WINDOW_BYTES ||
           mr_worker_step(mr_service_worker(run->service), wait_ms, err);
}

static bool answer_all(local_run *run, mr_error *err) {
    for (;;) {
        bool is_starved = false, has_more = false;
        int wait_ms = 0;
        if (!feed(run, &is_starved, err) ||
            !mr_collector_read(run->collector, run->reader, 0, &has_more, err)) {
            return false;
        }
        if (mr_collector_is_complete(run->collector)) return true;
        if (!work(run, &wait_ms, err)) return false;
        bool can_feed = !is_starved && room_for_jobs(run) > 0;
        if (wait_ms == 0 || has_more || can_feed) continue;
        mr_waker_wait(run->waker, is_starved ? mr_job_file_stream(run->file)->fd : -1, wait_ms);
    }
}

bool mr_local_run(mr_engine *engine, const mr_service_options *options, const mr_local_files *files,
                  mr_tally *tally, mr_error *err) {
    local_run run = {.file = files->input, .journal = files->journal, .answerer = files->answerer};
    const mr_journal_past *past = mr_journal_get_past(run.journal);
    bool ok = open_feed(&run, err) && catch_up(&run, err);
    if (ok && past->is_done) {
        mr_log(MR_LOG_INFO, "%s is finished already: --overwrite computes it again",
               mr_output_name(files->output));
        *tally = (mr_tally){.results = past->n_results, .failed = past->n_failed, .resumed = past->n_results};
    } else if (ok) {
        ok = begin(&run, engine, options, files->output, err) && answer_all(&run, err) &&
             mr_collector_finish(run.collector, err);
        if (ok) *tally = mr_collector_tally(run.collector);
        ok = ok && mr_journal_finish(run.journal, tally->failed, err);
    }
    mr_collector_destroy(run.collector);
    mr_service_destroy(run.service);
    mr_reader_destroy(run.reader);
    mr_producer_destroy(run.producer);
    mr_feed_destroy(run.feed);
    mr_codec_destroy(run.codec);
    mr_cluster_destroy(run.cluster);
    mr_waker_destroy(run.waker);
    return ok;
}
