#include "worker/batches/counter.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "schemas/json.h"
#include "worker/batches/totals.h"
#include "worker/name.h"

/* One batch. Its key is empty until it has a record, and again once that key has been left. */
typedef struct {
    char *batch;
    mr_buf key, value;
    mr_totals totals; /* as the try in hand would leave them */
    bool is_in_try;
    int64_t computed_tokens; /* in that try */
} account;

struct mr_counter {
    mr_counter_options options;
    account *accounts;
    size_t n_accounts, capacity;
    json_t *places; /* from a batch's name to its place in `accounts` */
    mr_record *records;
    int64_t next_serial;
    int64_t unshared_core_ms, computed_tokens;
};

mr_counter *mr_counter_create(const mr_counter_options *options) {
    mr_counter *counter = mr_alloc(1, sizeof *counter);
    *counter = (mr_counter){.options = *options, .places = mr_json_made(json_object())};
    return counter;
}

static void forget_accounts(mr_counter *counter) {
    for (size_t i = 0; i < counter->n_accounts; i++) {
        free(counter->accounts[i].batch);
        mr_buf_free(&counter->accounts[i].key);
        mr_buf_free(&counter->accounts[i].value);
    }
    counter->n_accounts = 0;
    json_object_clear(counter->places);
}

void mr_counter_destroy(mr_counter *counter) {
    if (!counter) return;
    forget_accounts(counter);
    json_decref(counter->places);
    free(counter->accounts);
    free(counter->records);
    free(counter);
}

void mr_counter_spend(mr_counter *counter, int64_t core_ms) {
    counter->unshared_core_ms += core_ms;
}

static account *find_account(mr_counter *counter, const char *batch) {
    const json_t *place = json_object_get(counter->places, batch);
    if (place) return &counter->accounts[json_integer_value(place)];
    counter->accounts =
        mr_grow(counter->accounts, &counter->capacity, counter->n_accounts + 1, sizeof *counter->accounts);
    account *found = &counter->accounts[counter->n_accounts];
    *found =
        (account){.batch = mr_strdup(batch),
                  .totals = {.group = counter->options.group, .fingerprint = counter->options.fingerprint}};
    mr_json_set(counter->places, batch, json_integer((json_int_t)counter->n_accounts++));
    return found;
}

static mr_counts counts_of(const mr_counted_job *job) {
    uint64_t mark = mr_row_mark(job->row);
    switch (job->kind) {
    case MR_COUNT_FAILED: return (mr_counts){.failed = 1, .row_marks = mark};
    case MR_COUNT_CANCELLED: return (mr_counts){.cancelled = 1, .row_marks = mark};
    case MR_COUNT_REDRIVEN: return (mr_counts){.redriven = 1, .row_marks = -mark};
    default:
        return (mr_counts){.answered = 1,
                           .prompt_tokens = job->prompt_tokens,
                           .cached_tokens = job->cached_tokens,
                           .completion_tokens = job->completion_tokens,
                           .row_marks = mark};
    }
}

void mr_counter_add(mr_counter *counter, const mr_counted_job *job) {
    mr_counts counts = counts_of(job);
    int64_t computed_tokens = counts.prompt_tokens - counts.cached_tokens + counts.completion_tokens;
    counter->computed_tokens += computed_tokens;
    mr_name batch;
    if (job->row < 0 || !mr_name_read(job->batch, batch)) return;
    account *own = find_account(counter, batch);
    mr_counts_add(&own->totals.counts, &counts);
    own->computed_tokens += computed_tokens;
    own->is_in_try = true;
}

static mr_record make_record(mr_counter *counter, account *own, int64_t unix_ms) {
    const mr_counter_options *options = &counter->options;
    if (own->key.size == 0) {
        mr_buf_printf(&own->key, MR_TOTALS_PREFIX "%s/%s/%" PRId64, own->batch, options->writer,
                      counter->next_serial++);
        own->totals.started_at_ms = unix_ms;
    }
    double share = (double)own->computed_tokens / (double)MR_MAX(counter->computed_tokens, 1);
    own->totals.counts.core_ms += (int64_t)(share * (double)counter->unshared_core_ms + 0.5);
    own->totals.updated_at_ms = unix_ms;
    mr_buf_truncate(&own->value, 0);
    mr_totals_encode(&own->totals, &own->value);
    return (mr_record){.topic = options->topic,
                       .partition = options->partition,
                       .key = mr_buf_str(&own->key),
                       .value = mr_buf_str(&own->value)};
}

const mr_record *mr_counter_records(mr_counter *counter, int64_t unix_ms, size_t *count) {
    counter->records = mr_realloc(counter->records, counter->n_accounts + 1, sizeof *counter->records);
    *count = 0;
    for (size_t i = 0; i < counter->n_accounts; i++) {
        account *own = &counter->accounts[i];
        if (own->is_in_try) counter->records[(*count)++] = make_record(counter, own, unix_ms);
    }
    return counter->records;
}

void mr_counter_end(mr_counter *counter, bool has_committed) {
    for (size_t i = 0; i < counter->n_accounts; i++) {
        account *own = &counter->accounts[i];
        if (own->is_in_try && !has_committed) {
            mr_buf_truncate(&own->key, 0);
            own->totals.counts = (mr_counts){0};
        }
        own->is_in_try = false;
        own->computed_tokens = 0;
    }
    if (has_committed && counter->computed_tokens > 0) counter->unshared_core_ms = 0;
    counter->computed_tokens = 0;
    if (counter->n_accounts > MR_MAX_COUNTED_BATCHES) forget_accounts(counter);
}
