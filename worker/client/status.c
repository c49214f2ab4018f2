#include "worker/client/status.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/progress.h"
#include "schemas/json.h"
#include "worker/admin.h"
#include "worker/batches/presence.h"
#include "worker/batches/record.h"
#include "worker/client/batches_topic.h"
#include "worker/name.h"

#define RATE_WINDOW_MS 60000
#define POLL_MS 100
#define HINT_AFTER_MS 60000
#define MISSED_REPORTS 3 /* in a row, after which a worker is taken for dead */
#define MS_PER_HOUR 3600000.0

/* ---- A batch ---- */

static json_t *number_or_null(bool is_known, json_int_t number) {
    return is_known ? json_integer(number) : json_null();
}

static json_t *report_batch(const char *batch, const mr_manifest *manifest, const mr_summary *summary) {
    const mr_counts *counts = &summary->counts;
    bool has_end =
        summary->state != MR_BATCH_SUBMITTING && (summary->pending == 0 || summary->jobs_per_second > 0);
    double seconds_left =
        summary->pending > 0 && has_end ? (double)summary->pending / summary->jobs_per_second : 0;
    const struct {
        const char *name;
        json_t *value;
    } fields[] = {
        {"batch", json_string(batch)},
        {"state", json_string(mr_batch_state_name(summary->state))},
        {"group", summary->group ? mr_json_utf8(mr_str_of(summary->group)) : json_null()},
        {"submitted", json_integer(summary->submitted)},
        {"answered", json_integer(summary->answered)},
        {"failed", json_integer(summary->failed)},
        {"cancelled", json_integer(summary->cancelled)},
        {"pending", json_integer(summary->pending)},
        {"redriven", json_integer(counts->redriven)},
        {"jobs_per_second", mr_json_figure(summary->jobs_per_second)},
        {"seconds_left", number_or_null(has_end, (json_int_t)MR_MIN(seconds_left + 0.5, INT32_MAX))},
        {"prompt_tokens", json_integer(counts->prompt_tokens)},
        {"cached_tokens", json_integer(counts->cached_tokens)},
        {"completion_tokens", json_integer(counts->completion_tokens)},
        {"core_hours", mr_json_float((float)((double)counts->core_ms / MS_PER_HOUR))},
        {"fingerprints", json_incref(summary->fingerprints)},
        {"submitted_at_ms", json_integer(manifest->submitted_at_ms)},
        {"last_result_at_ms", number_or_null(summary->last_result_at_ms > 0, summary->last_result_at_ms)},
    };
    json_t *report = mr_json_made(json_object());
    for (size_t i = 0; i < MR_COUNT(fields); i++) mr_json_set(report, fields[i].name, fields[i].value);
    return report;
}

typedef struct {
    const mr_status_options *options;
    mr_standing *standing;
    mr_reader *reader;
    mr_summary summary;
} watch;

static int64_t sum_up(watch *run) {
    json_decref(run->summary.fingerprints);
    run->summary = mr_standing_sum_up(run->standing, run->options->group, mr_clock_unix_ms());
    return mr_counts_done(&run->summary.counts);
}

static void show(mr_progress *progress, const mr_summary *summary) {
    int64_t unanswered = summary->failed + summary->cancelled;
    mr_progress_set_total(progress, summary->submitted);
    mr_progress_set_suffix(progress, "%" PRId64 " failed%s", unanswered,
                           summary->cancelled ? " or cancelled" : "");
    mr_progress_update(progress, summary->submitted - summary->pending);
}

static void explain_silence(const mr_summary *summary) {
    bool lacks_jobs = summary->state == MR_BATCH_SUBMITTING && summary->pending == 0;
    mr_log(MR_LOG_INFO, "no result has come for a minute: %s",
           lacks_jobs ? "the batch's submit has not finished; if it was stopped, run it again"
                      : "`millrace status` with no batch shows the workers and the lag");
}

static bool wait_for_end(watch *run, mr_error *err) {
    int64_t done = sum_up(run), start_ms = mr_clock_ms(), hint_at_ms = start_ms + HINT_AFTER_MS;
    int64_t deadline_ms =
        run->options->timeout_s ? start_ms + 1000 * (int64_t)run->options->timeout_s : INT64_MAX;
    mr_progress *progress = mr_progress_create(run->options->batch, MR_PROGRESS_ROWS, done, 0);
    bool ok = true;
    while (ok && run->summary.state < MR_BATCH_COMPLETE && mr_clock_ms() < deadline_ms) {
        for (int64_t until_ms = mr_clock_ms() + POLL_MS; ok && mr_clock_ms() < until_ms;) {
            ok = mr_batches_follow(run->reader, POLL_MS,
                                   (mr_batches_visitor){mr_standing_visit, run->standing}, err);
        }
        int64_t before = done;
        done = sum_up(run);
        show(progress, &run->summary);
        if (done != before) hint_at_ms = mr_clock_ms() + HINT_AFTER_MS;
        if (mr_clock_ms() < hint_at_ms) continue;
        mr_progress_clear(progress);
        explain_silence(&run->summary);
        hint_at_ms = INT64_MAX;
    }
    mr_progress_destroy(progress);
    return ok;
}

json_t *mr_status_of_batch(mr_cluster *cluster, const mr_status_options *options, mr_batch_state *state,
                           mr_error *err) {
    if (!mr_name_check(options->batch, "a batch's name", err)) return NULL;
    watch run = {.options = options,
                 .standing = mr_standing_create(options->batch, mr_clock_unix_ms() - RATE_WINDOW_MS)};
    run.reader =
        mr_batches_open(cluster, MR_BATCHES_ALL, (mr_batches_visitor){mr_standing_visit, run.standing}, err);
    json_t *report = NULL;
    if (run.reader &&
        mr_standing_check_exists(run.standing, mr_cluster_topics(cluster).name[MR_TOPIC_BATCHES], err) &&
        (!options->wait || wait_for_end(&run, err))) {
        sum_up(&run);
        *state = run.summary.state;
        mr_summary_warn(&run.summary);
        report = report_batch(options->batch, mr_standing_manifest(run.standing), &run.summary);
    }
    json_decref(run.summary.fingerprints);
    mr_reader_destroy(run.reader);
    mr_standing_destroy(run.standing);
    return report;
}

/* ---- The fleet ---- */

typedef struct {
    const char *group;
    int64_t unix_ms;
    json_t *workers; /* by key */
} roster;

static bool is_listed(const roster *list, const json_t *worker) {
    const char *group = json_string_value(json_object_get(worker, "group"));
    double updated_at_ms = json_number_value(json_object_get(worker, "updated_at_ms"));
    double next_within_ms = json_number_value(json_object_get(worker, "next_within_ms"));
    double patience_ms = MR_MAX(MISSED_REPORTS * next_within_ms, 10000); /* a commit or a clock may be late */
    return group && (!list->group || mr_str_is(mr_str_of(group), list->group)) &&
           (double)list->unix_ms <= updated_at_ms + patience_ms;
}

static bool visit_worker(void *context, mr_str key, mr_str value, mr_error *err) {
    roster *list = context;
    if (!mr_batch_key_take(&key, MR_PRESENCE_PREFIX)) return true;
    json_t *worker = value.data ? mr_batch_record_read(value, err) : NULL;
    if (value.data && !worker) return false;
    mr_str name = mr_str_copy(key);
    json_object_del(list->workers, name.data);
    json_object_del(worker, "version");
    if (is_listed(list, worker)) mr_json_set(list->workers, name.data, json_incref(worker));
    json_decref(worker);
    mr_str_free(&name);
    return true;
}

static bool add_lag(mr_cluster *cluster, const char *group, json_t *lags, mr_error *err) {
    int64_t lag = 0;
    if (json_object_get(lags, group)) return true;
    if (!mr_admin_lag(mr_cluster_admin(cluster), mr_cluster_topics(cluster).name[MR_TOPIC_JOBS],
                      mr_cluster_partitions(cluster, MR_TOPIC_JOBS), group, mr_cluster_timeout_ms(cluster),
                      &lag, err)) {
        return false;
    }
    json_t *name = mr_json_utf8(mr_str_of(group));
    mr_json_set(lags, json_string_value(name), json_integer(lag));
    json_decref(name);
    return true;
}

json_t *mr_status_of_fleet(mr_cluster *cluster, const char *group, mr_error *err) {
    roster list = {group, mr_clock_unix_ms(), mr_json_made(json_object())};
    json_t *workers = mr_json_made(json_array()), *lags = mr_json_made(json_object());
    bool ok = mr_cluster_open(cluster, MR_TOPIC_JOBS, false, err) &&
              mr_batches_read(cluster, MR_BATCHES_ALL, (mr_batches_visitor){visit_worker, &list}, err);
    const char *key = NULL;
    json_t *worker = NULL;
    json_object_foreach(list.workers, key, worker) {
        mr_json_append(workers, json_incref(worker));
        ok = ok && add_lag(cluster, json_string_value(json_object_get(worker, "group")), lags, err);
    }
    if (ok && json_object_size(lags) == 0) ok = add_lag(cluster, mr_cluster_group(cluster), lags, err);
    json_decref(list.workers);
    json_t *report = mr_json_made(json_pack("{so so si}", "workers", workers, "lag", lags, "partitions",
                                            mr_cluster_partitions(cluster, MR_TOPIC_JOBS)));
    if (ok) return report;
    json_decref(report);
    return NULL;
}
