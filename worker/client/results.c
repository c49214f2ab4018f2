#include "worker/client/results.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "worker/client/manifest.h"
#include "worker/name.h"

#define POLL_MS 200
#define HINT_AFTER_MS 15000

typedef struct {
    mr_cluster *cluster;
    const mr_results_options *options;
    mr_manifest manifest;
    mr_reader *batches, *results;
    mr_collector *collector;
    bool is_complete;
} collection;

static bool begin(collection *run, mr_output *output, mr_error *err) {
    const char *batch = run->options->batch;
    if (!mr_name_check(batch, "a batch's name", err)) return false;
    run->batches = mr_manifest_load(run->cluster, batch, &run->manifest, err);
    if (!run->batches) return false;
    if (!run->manifest.submission) {
        return mr_fail(err, MR_BAD_INPUT, "there is no batch %s in %s: check its name, and --topic-prefix",
                       batch, mr_cluster_topics(run->cluster).name[MR_TOPIC_BATCHES]);
    }
    if (!mr_cluster_open(run->cluster, MR_TOPIC_RESULTS, false, err)) return false;
    run->results = mr_cluster_reader(run->cluster, MR_TOPIC_RESULTS, run->manifest.result_offsets,
                                     run->manifest.n_result_offsets, NULL, err);
    run->collector = run->results ? mr_collector_create(batch, output, run->options->in_order, err) : NULL;
    return run->collector != NULL;
}

static bool is_complete(collection *run) {
    if (run->manifest.sealed) mr_collector_seal(run->collector, run->manifest.jobs);
    return run->is_complete = mr_collector_is_complete(run->collector);
}

static bool read_results(collection *run, mr_error *err) {
    int64_t hint_at_ms = mr_clock_ms() + HINT_AFTER_MS;
    while (!is_complete(run) && (run->options->wait || !mr_reader_has_caught_up(run->results))) {
        bool has_more = false;
        if (!mr_collector_read(run->collector, run->results, POLL_MS, &has_more, err) ||
            !mr_manifest_follow(run->batches, run->options->batch, 0, &run->manifest, err)) {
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

static bool check_complete(const collection *run, mr_error *err) {
    if (run->is_complete) return true;
    return mr_fail(err, MR_UNAVAILABLE,
                   "the batch %s is not complete: %" PRId64 " of %" PRId64
                   " jobs are answered%s; --wait waits "
                   "for the rest",
                   run->options->batch, mr_collector_tally(run->collector).results, run->manifest.jobs,
                   run->manifest.sealed ? "" : ", and its submit has not finished");
}

bool mr_results_collect(mr_cluster *cluster, const mr_results_options *options, mr_output *output,
                        mr_tally *tally, mr_error *err) {
    collection run = {.cluster = cluster, .options = options};
    bool ok = begin(&run, output, err) && read_results(&run, err) &&
              mr_collector_finish(run.collector, err) && check_complete(&run, err);
    if (ok) *tally = mr_collector_tally(run.collector);
    mr_collector_destroy(run.collector);
    mr_reader_destroy(run.results);
    mr_reader_destroy(run.batches);
    mr_manifest_free(&run.manifest);
    return ok;
}
