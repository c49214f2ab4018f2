#include "worker/client/results.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "worker/admin.h"
#include "worker/client/batches_topic.h"
#include "worker/client/standing.h"
#include "worker/name.h"

#define POLL_MS 200
#define HINT_AFTER_MS 15000

typedef struct {
    mr_cluster *cluster;
    const mr_results_options *options;
    mr_standing *standing;
    mr_codec *codec;
    mr_reader *batches, *results;
    mr_collector *collector;
    bool is_complete;
    bool may_have_lost_results; /* and none is still to come, so waiting would never end */
} collection;

/* Call it before the reader of results is made, which then catches up with all that the totals count. */
static bool look_for_loss(collection *run, mr_error *err) {
    mr_summary summary = mr_standing_sum_up(run->standing, NULL, 0);
    json_decref(summary.fingerprints);
    if (summary.state != MR_BATCH_COMPLETE && summary.state != MR_BATCH_CANCELLED) return true;
    const mr_cluster *cluster = run->cluster;
    const mr_manifest *manifest = mr_standing_manifest(run->standing);
    int count = mr_cluster_partitions(cluster, MR_TOPIC_RESULTS);
    int64_t *starts = mr_alloc((size_t)count, sizeof *starts);
    bool ok =
        mr_admin_start_offsets(mr_cluster_admin(cluster), mr_cluster_topics(cluster).name[MR_TOPIC_RESULTS],
                               count, mr_cluster_timeout_ms(cluster), starts, err);
    for (size_t i = 0; ok && i < (size_t)count; i++) {
        int64_t first = i < manifest->n_result_offsets ? manifest->result_offsets[i] : 0;
        if (starts[i] > first) run->may_have_lost_results = true;
    }
    free(starts);
    return ok;
}

static bool begin(collection *run, mr_output *output, mr_error *err) {
    mr_cluster *cluster = run->cluster;
    const char *batch = run->options->batch;
    if (!mr_name_check(batch, "a batch's name", err)) return false;
    run->batches =
        mr_batches_open(cluster, MR_BATCHES_ALL, (mr_batches_visitor){mr_standing_visit, run->standing}, err);
    if (!run->batches ||
        !mr_standing_check_exists(run->standing, mr_cluster_topics(cluster).name[MR_TOPIC_BATCHES], err) ||
        !mr_cluster_open(cluster, MR_TOPIC_RESULTS, false, err) || !look_for_loss(run, err)) {
        return false;
    }
    run->codec = mr_cluster_client_codec(cluster, MR_FORMAT_JSON, false, err);
    if (!run->codec) return false;
    const mr_manifest *manifest = mr_standing_manifest(run->standing);
    run->results = mr_cluster_reader(cluster, MR_TOPIC_RESULTS, manifest->result_offsets,
                                     manifest->n_result_offsets, NULL, err);
    run->collector = mr_collector_create(batch, run->codec, output, run->options->in_order);
    return run->results != NULL;
}

static bool is_complete(collection *run) {
    int64_t jobs = mr_standing_manifest(run->standing)->jobs;
    (mr_standing_is_closed(run->standing) ? mr_collector_seal : mr_collector_set_estimate)(run->collector,
                                                                                           jobs);
    mr_collector_expect_retries(run->collector, mr_standing_redriven(run->standing));
    return run->is_complete = mr_collector_is_complete(run->collector);
}

static bool read_results(collection *run, mr_error *err) {
    int64_t hint_at_ms = mr_clock_ms() + HINT_AFTER_MS;
    bool waits = run->options->wait && !run->may_have_lost_results;
    while (!is_complete(run) && (waits || !mr_reader_has_caught_up(run->results))) {
        bool has_more = false;
        if (!mr_collector_read(run->collector, run->results, POLL_MS, &has_more, err) ||
            !mr_batches_follow(run->batches, 0, (mr_batches_visitor){mr_standing_visit, run->standing},
                               err)) {
            return false;
        }
        if (mr_clock_ms() >= hint_at_ms && mr_collector_tally(run->collector).results == 0) {
            mr_log(MR_LOG_INFO, "no results yet: is `millrace work` running on %s?",
                   mr_cluster_topics(run->cluster).name[MR_TOPIC_JOBS]);
            hint_at_ms = INT64_MAX;
        }
    }
    return true;
}

static void warn_of_mixed_answers(const collection *run) {
    mr_summary summary = mr_standing_sum_up(run->standing, NULL, 0);
    mr_summary_warn(&summary);
    json_decref(summary.fingerprints);
}

static bool check_complete(const collection *run, mr_error *err) {
    if (run->is_complete) return true;
    int64_t results = mr_collector_tally(run->collector).results,
            jobs = mr_standing_manifest(run->standing)->jobs;
    if (run->may_have_lost_results) {
        return mr_fail(err, MR_BAD_INPUT,
                       "the batch %s was answered, but %s has deleted some of its results, and holds %" PRId64
                       " of %" PRId64 ": raise its retention, and submit the missing jobs again",
                       run->options->batch, mr_cluster_topics(run->cluster).name[MR_TOPIC_RESULTS], results,
                       jobs);
    }
    const char *more = !mr_standing_is_closed(run->standing) ? ", and its submit has not finished"
                       : results == jobs                     ? ", but not yet all that were sent back"
                                                             : "";
    return mr_fail(err, MR_UNAVAILABLE,
                   "the batch %s is not complete: %" PRId64 " of %" PRId64
                   " jobs are answered%s; --wait waits for the rest",
                   run->options->batch, results, jobs, more);
}

bool mr_results_collect(mr_cluster *cluster, const mr_results_options *options, mr_output *output,
                        mr_tally *tally, mr_error *err) {
    collection run = {
        .cluster = cluster, .options = options, .standing = mr_standing_create(options->batch, 0)};
    bool ok = begin(&run, output, err) && read_results(&run, err) &&
              mr_collector_finish(run.collector, err) && check_complete(&run, err);
    if (ok) *tally = mr_collector_tally(run.collector);
    mr_collector_destroy(run.collector);
    if (ok) warn_of_mixed_answers(&run);
    mr_reader_destroy(run.results);
    mr_reader_destroy(run.batches);
    mr_codec_destroy(run.codec);
    mr_standing_destroy(run.standing);
    return ok;
}
