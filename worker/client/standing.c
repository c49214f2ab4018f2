#include "worker/client/standing.h"

#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "schemas/json.h"
#include "worker/batches/cancellations.h"
#include "worker/batches/record.h"

typedef struct {
    mr_totals totals; /* {0} after a tombstone */
    int64_t recent_results;
} account;

struct mr_standing {
    const char *batch;
    int64_t recent_since_ms;
    mr_manifest manifest;
    bool is_cancelled;
    account *accounts;
    size_t n_accounts, capacity;
    json_t *places; /* from a key to its place in `accounts` */
    int64_t redriven;
    int64_t marked_rows; /* whose marks come to `marks` */
    uint64_t marks;
};

mr_standing *mr_standing_create(const char *batch, int64_t recent_since_ms) {
    mr_standing *standing = mr_alloc(1, sizeof *standing);
    *standing = (mr_standing){
        .batch = batch, .recent_since_ms = recent_since_ms, .places = mr_json_made(json_object())};
    return standing;
}

void mr_standing_destroy(mr_standing *standing) {
    if (!standing) return;
    for (size_t i = 0; i < standing->n_accounts; i++) mr_totals_free(&standing->accounts[i].totals);
    free(standing->accounts);
    json_decref(standing->places);
    mr_manifest_free(&standing->manifest);
    free(standing);
}

/* ---- Reading ---- */

static account *find_account(mr_standing *standing, mr_str key) {
    mr_str name = mr_str_copy(key);
    const json_t *place = json_object_get(standing->places, name.data);
    size_t at = place ? (size_t)json_integer_value(place) : standing->n_accounts++;
    if (!place) {
        standing->accounts =
            mr_grow(standing->accounts, &standing->capacity, at + 1, sizeof *standing->accounts);
        standing->accounts[at] = (account){0};
        mr_json_set(standing->places, name.data, json_integer((json_int_t)at));
    }
    mr_str_free(&name);
    return &standing->accounts[at];
}

static int64_t results_of(const mr_totals *totals) {
    return totals->counts.answered + totals->counts.failed + totals->counts.cancelled;
}

static bool read_totals(mr_standing *standing, mr_str key, mr_str value, mr_error *err) {
    mr_totals totals = {0};
    if (value.data && !mr_totals_decode(value, &totals, err)) return false;
    account *own = find_account(standing, key);
    if (totals.updated_at_ms < standing->recent_since_ms) {
        own->recent_results = 0;
    } else if (own->totals.group || totals.started_at_ms >= standing->recent_since_ms) {
        /* Otherwise compaction took the record before this one, and with it when these results came. */
        own->recent_results += results_of(&totals) - results_of(&own->totals);
    }
    standing->redriven += totals.counts.redriven - own->totals.counts.redriven;
    mr_totals_free(&own->totals);
    own->totals = totals;
    return true;
}

static bool is_own_key(const mr_standing *standing, mr_str key, const char *prefix) {
    return mr_batch_key_take(&key, prefix) && mr_str_is(key, standing->batch);
}

bool mr_standing_visit(void *standing, mr_str key, mr_str value, mr_error *err) {
    mr_standing *self = standing;
    if (mr_str_is(mr_totals_batch(key), self->batch)) return read_totals(self, key, value, err);
    if (is_own_key(self, key, MR_MANIFEST_PREFIX)) return mr_manifest_decode(value, &self->manifest, err);
    if (is_own_key(self, key, MR_CANCEL_PREFIX)) self->is_cancelled = value.data != NULL;
    return true;
}

const mr_manifest *mr_standing_manifest(const mr_standing *standing) {
    return &standing->manifest;
}

bool mr_standing_is_cancelled(const mr_standing *standing) {
    return standing->is_cancelled;
}

bool mr_standing_is_closed(const mr_standing *standing) {
    return standing->manifest.sealed || standing->is_cancelled;
}

int64_t mr_standing_redriven(const mr_standing *standing) {
    return standing->redriven;
}

bool mr_standing_check_exists(const mr_standing *standing, const char *topic, mr_error *err) {
    return standing->manifest.submission ||
           mr_fail(err, MR_BAD_INPUT, "there is no batch %s in %s: check its name, and --topic-prefix",
                   standing->batch, topic);
}

/* ---- Summing up ---- */

const char *mr_batch_state_name(mr_batch_state state) {
    static const char *const names[] = {"submitting", "running",   "cancelling",
                                        "complete",   "cancelled", "miscounted"};
    return names[state];
}

static int64_t add_under(json_t *sums, const char *name, int64_t amount) {
    int64_t sum = json_integer_value(json_object_get(sums, name)) + amount;
    mr_json_set(sums, name, json_integer(MR_MIN(sum, INT64_MAX / 2)));
    return sum;
}

static const char *furthest_group(const mr_standing *standing) {
    json_t *sums = mr_json_made(json_object());
    const char *best = NULL;
    int64_t most = 0;
    for (size_t i = 0; i < standing->n_accounts; i++) {
        const mr_totals *totals = &standing->accounts[i].totals;
        int64_t sum = totals->group ? add_under(sums, totals->group, results_of(totals)) : 0;
        if (sum > most) best = totals->group;
        most = MR_MAX(most, sum);
    }
    json_decref(sums);
    return best;
}

static uint64_t marks_of_all_rows(mr_standing *standing) {
    if (standing->marked_rows > standing->manifest.jobs) standing->marks = standing->marked_rows = 0;
    while (standing->marked_rows < standing->manifest.jobs)
        standing->marks += mr_row_mark(standing->marked_rows++);
    return standing->marks;
}

static mr_batch_state find_state(mr_standing *standing, const mr_counts *counts) {
    int64_t done = mr_counts_done(counts), jobs = standing->manifest.jobs;
    if (!mr_standing_is_closed(standing)) return MR_BATCH_SUBMITTING;
    if (done < jobs) return standing->is_cancelled ? MR_BATCH_CANCELLING : MR_BATCH_RUNNING;
    if (done > jobs || counts->row_marks != marks_of_all_rows(standing)) return MR_BATCH_MISCOUNTED;
    return counts->cancelled > 0 || !standing->manifest.sealed ? MR_BATCH_CANCELLED : MR_BATCH_COMPLETE;
}

mr_summary mr_standing_sum_up(mr_standing *standing, const char *group, int64_t unix_ms) {
    mr_summary summary = {.group = group ? group : furthest_group(standing),
                          .submitted = standing->manifest.jobs,
                          .fingerprints = mr_json_made(json_object())};
    double recent_results = 0;
    for (size_t i = 0; i < standing->n_accounts; i++) {
        const mr_totals *totals = &standing->accounts[i].totals;
        bool is_redrive = totals->group && !*totals->group;
        if (!is_redrive && !(totals->group && summary.group && strcmp(totals->group, summary.group) == 0))
            continue;
        mr_counts_add(&summary.counts, &totals->counts);
        if (is_redrive) continue;
        recent_results += (double)standing->accounts[i].recent_results;
        summary.last_result_at_ms = MR_MAX(summary.last_result_at_ms, totals->updated_at_ms);
        if (totals->counts.answered > 0)
            add_under(summary.fingerprints, totals->fingerprint, totals->counts.answered);
    }
    int64_t recent_ms = unix_ms - MR_MAX(standing->recent_since_ms, standing->manifest.submitted_at_ms);
    summary.jobs_per_second = recent_results * 1000 / (double)MR_MAX(recent_ms, 1);
    summary.answered = summary.counts.answered;
    summary.failed = MR_MAX(summary.counts.failed - summary.counts.redriven, 0);
    summary.cancelled = summary.counts.cancelled;
    summary.pending = MR_MAX(summary.submitted - mr_counts_done(&summary.counts), 0);
    summary.state = find_state(standing, &summary.counts);
    return summary;
}

void mr_summary_warn(const mr_summary *summary) {
    size_t count = json_object_size(summary->fingerprints);
    if (count < 2) return;
    mr_log(MR_LOG_WARNING,
           "the batch was answered under %zu fingerprints: its workers differed in model, --ctx-size or "
           "release. "
           "Each result has its own",
           count);
}
