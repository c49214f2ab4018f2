#include "worker/client/submit.h"

#include <inttypes.h>
#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/progress.h"
#include "schemas/json.h"
#include "worker/batches/cancellations.h"
#include "worker/batches/record.h"
#include "worker/client/batches_topic.h"
#include "worker/client/feed.h"
#include "worker/client/retention.h"
#include "worker/client/standing.h"
#include "worker/name.h"

#define CHUNK_TIMEOUT_MS 1000 /* the longest that a slow pipe's jobs are held back */

typedef struct {
    mr_cluster *cluster;
    const char *batch;
    mr_producer *producer;
    mr_codec *codec;
    mr_feed *feed;
    mr_manifest manifest; /* as the chunk in hand would leave it */
    int64_t committed_jobs;
} submission;

/* ---- The name ---- */

static char *new_name(void) {
    char stamp[sizeof "19700101-000000"] = "";
    time_t now = time(NULL);
    struct tm utc;
    (void)strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", gmtime_r(&now, &utc));
    return mr_name_unique(stamp);
}

typedef struct {
    uint64_t source;
    json_t *names; /* of the batches that it left unsealed */
} search;

/* Another batch's damaged record is no reason to stop this one. */
static bool visit_unfinished(void *context, mr_str key, mr_str value, mr_error *err) {
    search *found = context;
    mr_manifest manifest = {0};
    mr_name name;
    if (mr_batch_key_take(&key, MR_CANCEL_PREFIX)) {
        if (mr_name_read(key, name)) json_object_del(found->names, name);
    } else if (mr_batch_key_take(&key, MR_MANIFEST_PREFIX) && mr_name_read(key, name)) {
        json_object_del(found->names, name);
        if (mr_manifest_decode(value, &manifest, err) && manifest.source == found->source &&
            !manifest.sealed) {
            mr_json_set(found->names, name, json_true());
        }
    }
    mr_manifest_free(&manifest);
    return true;
}

static char *choose_name(mr_cluster *cluster, uint64_t source, mr_error *err) {
    search found = {source, mr_json_made(json_object())};
    char *name = NULL;
    if (!source ||
        mr_batches_read(cluster, MR_BATCHES_ORDERS, (mr_batches_visitor){visit_unfinished, &found}, err)) {
        const char *unfinished = json_object_iter_key(json_object_iter(found.names));
        name = unfinished ? mr_strdup(unfinished) : new_name();
    }
    json_decref(found.names);
    return name;
}

/* ---- Turns ---- */

/* Ends any open transaction under the batch's name, and then reads how far the batch has got. */
static mr_standing *take_turn(submission *run, mr_error *err) {
    int failures = 0;
    do {
        mr_standing *stored = mr_standing_create(run->batch, 0);
        if (mr_producer_prepare(run->producer, err) &&
            mr_batches_read(run->cluster, MR_BATCHES_ORDERS, (mr_batches_visitor){mr_standing_visit, stored},
                            err)) {
            return stored;
        }
        mr_standing_destroy(stored);
    } while (mr_batches_should_retry(err, &failures));
    return NULL;
}

static bool check_not_cancelled(const submission *run, const mr_standing *stored, mr_error *err) {
    return !mr_standing_is_cancelled(stored) ||
           mr_fail(err, MR_CANCELLED, "the batch %s was cancelled: choose another --batch", run->batch);
}

/* After a commit that may have gone through. */
static bool settle(submission *run, bool *is_committed, mr_error *err) {
    mr_standing *stored = take_turn(run, err);
    if (!stored) return false;
    const mr_manifest *found = mr_standing_manifest(stored), *own = &run->manifest;
    *is_committed = mr_str_is(mr_str_of(found->submission), own->submission) && found->jobs == own->jobs &&
                    found->sealed == own->sealed;
    bool ok = check_not_cancelled(run, stored, err);
    if (ok && !*is_committed && (found->jobs != run->committed_jobs || found->sealed)) {
        ok =
            mr_fail(err, MR_BAD_INPUT, "another submit has taken over the batch %s: see `millrace status %s`",
                    run->batch, run->batch);
    }
    mr_standing_destroy(stored);
    return ok;
}

/* ---- Sending ---- */

static bool commit_chunk(submission *run, mr_chunk *chunk, mr_error *err) {
    run->manifest.jobs = chunk->mark.rows;
    run->manifest.input_hash = chunk->mark.hash;
    run->manifest.sealed = chunk->is_last;
    mr_buf key = {0}, value = {0};
    mr_buf_printf(&key, MR_MANIFEST_PREFIX "%s", run->batch);
    mr_manifest_encode(&run->manifest, run->batch, &value);
    chunk->records[chunk->count] = mr_batches_order(run->cluster, &key, &value);
    mr_transaction transaction = {.records = chunk->records, .n_records = chunk->count + 1};
    bool ok = true, is_committed = false;
    int failures = 0;
    while (ok && !is_committed && !mr_producer_commit(run->producer, &transaction, err)) {
        ok = mr_batches_should_retry(err, &failures) && mr_feed_shrink(run->feed, err) &&
             settle(run, &is_committed, err);
    }
    if (ok) run->committed_jobs = chunk->mark.rows;
    mr_buf_free(&key);
    mr_buf_free(&value);
    return ok;
}

static bool send_chunks(submission *run, const mr_job_file *file, mr_error *err) {
    mr_progress *progress = mr_progress_create("submitting", MR_PROGRESS_ROWS, run->committed_jobs, 0);
    bool ok = true;
    while (ok && !run->manifest.sealed) {
        mr_chunk *chunk = mr_feed_next(run->feed, MR_MAX_TRANSACTION_BYTES, CHUNK_TIMEOUT_MS, err);
        ok = chunk && ((chunk->count == 0 && !chunk->is_last) || commit_chunk(run, chunk, err));
        mr_progress_set_estimate(progress, mr_job_file_estimate(file, run->committed_jobs));
        if (run->manifest.sealed) mr_progress_set_total(progress, run->committed_jobs);
        mr_progress_update(progress, run->committed_jobs);
    }
    mr_progress_destroy(progress);
    if (ok) {
        mr_log(MR_LOG_INFO, "submitted %" PRId64 " jobs as the batch %s", run->committed_jobs, run->batch);
    } else if (run->committed_jobs > 0) {
        mr_error_prefix(err, "stopped after %" PRId64 " jobs of the batch %s", run->committed_jobs,
                        run->batch);
    }
    return ok;
}

/* ---- Starting ---- */

static bool check_same_input(submission *run, const mr_manifest *stored, mr_error *err) {
    bool is_same = false;
    mr_feed_mark earlier = {stored->jobs, stored->input_hash, stored->sealed};
    if (!mr_feed_catch_up(run->feed, earlier, NULL, &is_same, err)) return false;
    return is_same ||
           mr_fail(err, MR_BAD_INPUT,
                   "the batch %s already has %" PRId64
                   " jobs from another input, or made with other flags, and nothing was added to it: "
                   "choose another --batch%s",
                   run->batch, stored->jobs,
                   stored->sealed ? "" : ", or finish it with the input that began it");
}

static bool resume(submission *run, const mr_manifest *stored, mr_error *err) {
    if (!check_same_input(run, stored, err)) return false;
    mr_manifest *own = &run->manifest;
    own->submitted_at_ms = stored->submitted_at_ms;
    own->sealed = stored->sealed;
    own->n_result_offsets = stored->n_result_offsets;
    own->result_offsets = mr_alloc(stored->n_result_offsets, sizeof *own->result_offsets);
    for (size_t i = 0; i < own->n_result_offsets; i++) own->result_offsets[i] = stored->result_offsets[i];
    run->committed_jobs = stored->jobs;
    mr_log(MR_LOG_INFO, "the batch %s already has %s %" PRId64 " jobs of this input", run->batch,
           stored->sealed ? "all" : "the first", stored->jobs);
    return true;
}

static bool start_afresh(submission *run, mr_error *err) {
    mr_manifest *own = &run->manifest;
    own->submitted_at_ms = mr_clock_unix_ms();
    own->n_result_offsets = (size_t)mr_cluster_partitions(run->cluster, MR_TOPIC_RESULTS);
    own->result_offsets = mr_cluster_end_offsets(run->cluster, MR_TOPIC_RESULTS, err);
    return own->result_offsets != NULL;
}

static bool open_topics(mr_cluster *cluster, mr_error *err) {
    static const mr_topic needed[] = {MR_TOPIC_JOBS, MR_TOPIC_RESULTS, MR_TOPIC_BATCHES};
    for (size_t i = 0; i < MR_COUNT(needed); i++) {
        if (!mr_cluster_open(cluster, needed[i], true, err)) return false;
        mr_retention_warn(cluster, needed[i]);
    }
    return true;
}

static bool begin(submission *run, mr_job_file *file, mr_format format, mr_error *err) {
    mr_cluster *cluster = run->cluster;
    run->manifest =
        (mr_manifest){.submission = mr_name_unique("submit"), .source = mr_job_file_identity(file)};
    run->codec = mr_cluster_client_codec(cluster, format, true, err);
    run->producer = run->codec ? mr_batches_producer(cluster, run->batch, err) : NULL;
    mr_standing *stored = run->producer ? take_turn(run, err) : NULL;
    if (!stored) return false;
    run->feed =
        mr_feed_create(file, &(mr_feed_options){run->batch, mr_cluster_topics(cluster).name[MR_TOPIC_JOBS],
                                                mr_cluster_partitions(cluster, MR_TOPIC_JOBS),
                                                format == MR_FORMAT_JSON ? NULL : run->codec});
    const mr_manifest *manifest = mr_standing_manifest(stored);
    bool ok = check_not_cancelled(run, stored, err) &&
              (manifest->submission ? resume(run, manifest, err) : start_afresh(run, err));
    mr_standing_destroy(stored);
    return ok;
}

char *mr_submit_prepare(mr_cluster *cluster, const mr_job_file *file, const char *batch, mr_error *err) {
    if ((batch && !mr_name_check(batch, "a batch's name", err)) || !open_topics(cluster, err)) return NULL;
    if (batch) return mr_strdup(batch);
    char *name = choose_name(cluster, mr_job_file_identity(file), err);
    if (name) mr_log(MR_LOG_INFO, "the batch's name is %s", name);
    return name;
}

bool mr_submit(mr_cluster *cluster, mr_job_file *file, const char *batch, mr_format format, mr_error *err) {
    submission run = {.cluster = cluster, .batch = batch};
    bool ok = begin(&run, file, format, err) && (run.manifest.sealed || send_chunks(&run, file, err));
    mr_producer_destroy(run.producer);
    mr_feed_destroy(run.feed);
    mr_codec_destroy(run.codec);
    mr_manifest_free(&run.manifest);
    return ok;
}
