#include "worker/client/submit.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/progress.h"
#include "worker/client/feed.h"
#include "worker/client/manifest.h"
#include "worker/name.h"

#define CHUNK_TIMEOUT_MS 1000 /* the longest that a slow pipe's jobs are held back */
#define RETRY_MS 200

typedef struct {
    mr_cluster *cluster;
    const char *batch;
    mr_producer *producer;
    mr_feed *feed;
    mr_manifest manifest; /* as the chunk in hand would leave it */
    int64_t committed_jobs;
} submission;

char *mr_submit_new_name(void) {
    char stamp[sizeof "19700101-000000"] = "";
    time_t now = time(NULL);
    struct tm utc;
    (void)strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", gmtime_r(&now, &utc));
    return mr_name_unique(stamp);
}

static bool refuse_name(const submission *run, const mr_manifest *other, mr_error *err) {
    return mr_fail(
        err, MR_BAD_INPUT,
        "the batch %s already exists, with %" PRId64 " jobs%s, and nothing was added to it: choose "
        "another --batch, or read its answers with `millrace results %s`",
        run->batch, other->jobs, other->sealed ? "" : " from a submit that has not finished", run->batch);
}

/* Ends any open transaction under the batch's name, and then reads how far the batch has got. */
static bool settle(submission *run, bool *is_committed, mr_error *err) {
    while (!mr_producer_prepare(run->producer, err)) {
        if (err->status != MR_UNAVAILABLE) return false;
        mr_log(MR_LOG_WARNING, "%s; trying again", err->message);
        mr_sleep_ms(RETRY_MS);
    }
    mr_manifest stored = {0};
    mr_reader *reader = mr_manifest_load(run->cluster, run->batch, &stored, err);
    bool ok = reader != NULL;
    mr_reader_destroy(reader);
    if (ok && stored.submission && strcmp(stored.submission, run->manifest.submission) != 0) {
        ok = refuse_name(run, &stored, err);
    }
    *is_committed =
        stored.submission && stored.jobs == run->manifest.jobs && stored.sealed == run->manifest.sealed;
    mr_manifest_free(&stored);
    return ok;
}

static bool commit_chunk(submission *run, mr_chunk *chunk, mr_error *err) {
    run->manifest.jobs = chunk->total_rows;
    run->manifest.sealed = chunk->is_last;
    char *key = mr_manifest_key(run->batch);
    mr_buf value = {0};
    mr_manifest_encode(&run->manifest, run->batch, &value);
    chunk->records[chunk->count] =
        (mr_record){.topic = mr_cluster_topics(run->cluster).name[MR_TOPIC_BATCHES],
                    .partition = MR_ANY_PARTITION,
                    .key = mr_str_of(key),
                    .value = mr_buf_str(&value)};
    mr_transaction transaction = {.records = chunk->records, .n_records = chunk->count + 1};
    bool ok = true, is_committed = false;
    while (ok && !is_committed && !mr_producer_commit(run->producer, &transaction, err)) {
        ok = err->status == MR_UNAVAILABLE;
        if (!ok) break;
        mr_log(MR_LOG_WARNING, "%s; trying again", err->message);
        mr_sleep_ms(RETRY_MS);
        ok = mr_feed_shrink(run->feed, err) && settle(run, &is_committed, err);
    }
    if (ok) run->committed_jobs = chunk->total_rows;
    mr_buf_free(&value);
    free(key);
    return ok;
}

static bool send_chunks(submission *run, mr_error *err) {
    mr_progress *progress = mr_progress_create("submitting", MR_PROGRESS_ROWS, 0, 0);
    bool ok = true;
    while (ok && !run->manifest.sealed) {
        mr_chunk *chunk = mr_feed_next(run->feed, MR_MAX_TRANSACTION_BYTES, CHUNK_TIMEOUT_MS, err);
        ok = chunk && ((chunk->count == 0 && !chunk->is_last) || commit_chunk(run, chunk, err));
        mr_progress_update(progress, run->committed_jobs);
    }
    mr_progress_destroy(progress);
    if (ok || run->committed_jobs == 0) return ok;
    return mr_fail_in(err, "the batch %s stopped after %" PRId64 " jobs, and is not sealed", run->batch,
                      run->committed_jobs);
}

static bool begin(submission *run, mr_lines *lines, mr_format format, mr_error *err) {
    mr_cluster *cluster = run->cluster;
    if (!mr_cluster_open(cluster, MR_TOPIC_JOBS, true, err) ||
        !mr_cluster_open(cluster, MR_TOPIC_RESULTS, true, err) ||
        !mr_cluster_open(cluster, MR_TOPIC_BATCHES, true, err)) {
        return false;
    }
    run->manifest =
        (mr_manifest){.submission = mr_name_unique("submit"),
                      .submitted_at_ms = mr_clock_unix_ms(),
                      .result_offsets = mr_cluster_end_offsets(cluster, MR_TOPIC_RESULTS, err),
                      .n_result_offsets = (size_t)mr_cluster_partitions(cluster, MR_TOPIC_RESULTS)};
    if (!run->manifest.result_offsets) return false;

    mr_topics topics = mr_cluster_topics(cluster);
    mr_feed_options options = {run->batch, topics.name[MR_TOPIC_JOBS],
                               mr_cluster_partitions(cluster, MR_TOPIC_JOBS), format};
    run->feed = mr_feed_create(lines, &options, err);
    if (!run->feed) return false;
    char *transactional_id = mr_sprintf("%s/%s", topics.name[MR_TOPIC_BATCHES], run->batch);
    run->producer = mr_cluster_producer(cluster, transactional_id, err);
    free(transactional_id);
    bool is_committed = false;
    return run->producer && settle(run, &is_committed, err);
}

bool mr_submit(mr_cluster *cluster, mr_lines *lines, const char *batch, mr_format format, mr_error *err) {
    submission run = {.cluster = cluster, .batch = batch};
    bool ok = mr_name_check(batch, "a batch's name", err) && begin(&run, lines, format, err) &&
              send_chunks(&run, err);
    if (ok) mr_log(MR_LOG_INFO, "submitted %" PRId64 " jobs as the batch %s", run.committed_jobs, batch);
    mr_producer_destroy(run.producer);
    mr_feed_destroy(run.feed);
    mr_manifest_free(&run.manifest);
    return ok;
}
