/* The batches topic. */
#include "base/alloc.h"
#include "schemas/json.h"
#include "tests/sim/world.h"
#include "worker/batches/cancellations.h"
#include "worker/batches/record.h"
#include "worker/batches/totals.h"

#define PROGRESS_PARTITION 1

static void keep_latest(json_t *values, mr_str key, mr_str value) {
    if (value.data) {
        mr_json_set(values, key.data, mr_json_bytes(value));
    } else {
        json_object_del(values, key.data);
    }
}

void sim_post(int32_t partition, mr_str key, mr_str value) {
    if (partition == PROGRESS_PARTITION) {
        keep_latest(sim.progress, key, value);
        return;
    }
    assert_int_equal(partition, MR_ORDERS_PARTITION);
    sim.orders = mr_grow(sim.orders, &sim.orders_capacity, sim.n_orders + 1, sizeof *sim.orders);
    sim.orders[sim.n_orders++] = (sim_write){.key = mr_str_copy(key), .value = mr_str_copy(value)};
}

void sim_cancel(int batch) {
    mr_buf key = {0}, value = {0};
    mr_buf_printf(&key, MR_CANCEL_PREFIX "%s", sim_batch_names[batch]);
    mr_cancellation_encode(sim_batch_names[batch], SIM_START_UNIX_MS, &value);
    sim_post(MR_ORDERS_PARTITION, mr_buf_str(&key), mr_buf_str(&value));
    sim.is_cancelled[batch] = true;
    mr_buf_free(&key);
    mr_buf_free(&value);
}

int sim_count_keys(const char *prefix) {
    json_t *values = json_copy(sim.progress);
    for (size_t i = 0; i < sim.n_orders; i++) keep_latest(values, sim.orders[i].key, sim.orders[i].value);
    int count = 0;
    for (void *at = json_object_iter(values); at; at = json_object_iter_next(values, at)) {
        count += strncmp(json_object_iter_key(at), prefix, strlen(prefix)) == 0;
    }
    json_decref(values);
    return count;
}

static mr_news next_order(void *self, mr_str *key, mr_str *value, mr_error *err) {
    sim_node *node = self;
    (void)err;
    if (sim_has_fault()) return MR_NEWS_NOT_YET;
    if (node->n_orders_read == sim.n_orders) return MR_NEWS_CAUGHT_UP;
    *key = sim.orders[node->n_orders_read].key;
    *value = sim.orders[node->n_orders_read++].value;
    return MR_NEWS_RECORD;
}

static mr_news next_progress(void *self, mr_str *key, mr_str *value, mr_error *err) {
    sim_node *node = self;
    (void)err;
    if (!node->progress) node->progress = json_copy(sim.progress);
    if (sim.brokers_are_down || sim_chance(sim.fault_percent / 8)) return MR_NEWS_NOT_YET;
    mr_str_free(&node->progress_key);
    mr_str_free(&node->progress_value);
    void *at = json_object_iter(node->progress);
    if (!at) {
        json_decref(node->progress);
        node->progress = NULL;
        return MR_NEWS_CAUGHT_UP;
    }
    *key = node->progress_key = mr_str_copy(mr_str_of(json_object_iter_key(at)));
    *value = node->progress_value = mr_str_copy(mr_json_str(json_object_iter_value(at)));
    json_object_del(node->progress, key->data);
    return MR_NEWS_RECORD;
}

mr_board_port sim_board_port(sim_node *node) {
    return (mr_board_port){next_order, next_progress, PROGRESS_PARTITION, node};
}

static mr_counts sum_totals(int batch) {
    mr_counts sum = {0};
    for (void *at = json_object_iter(sim.progress); at; at = json_object_iter_next(sim.progress, at)) {
        if (!mr_str_is(mr_totals_batch(mr_str_of(json_object_iter_key(at))), sim_batch_names[batch]))
            continue;
        mr_totals totals;
        mr_error err;
        if (!mr_totals_decode(mr_json_str(json_object_iter_value(at)), &totals, &err))
            fail_msg("%s", err.message);
        mr_counts_add(&sum, &totals.counts);
        mr_totals_free(&totals);
    }
    return sum;
}

/* The engine gives a job as many tokens as its number. */
static mr_counts count_results(int batch) {
    mr_counts sum = {0};
    for (int64_t row = batch; row < (int64_t)sim.n_jobs; row += SIM_BATCHES) {
        const sim_job *job = &sim.jobs[row];
        mr_counts one = {.answered = job->outcome == MR_OK, .cancelled = job->outcome == MR_CANCELLED};
        one.failed = !one.answered && !one.cancelled;
        one.completion_tokens = one.answered * row;
        one.row_marks = mr_row_mark(row);
        for (int i = 0; i < job->results; i++) mr_counts_add(&sum, &one);
    }
    return sum;
}

bool sim_totals_are_exact(void) {
    bool is_exact = true;
    for (int batch = 0; batch < SIM_BATCHES; batch++) {
        mr_counts written = sum_totals(batch), real = count_results(batch);
        is_exact = is_exact && memcmp(&written, &real, sizeof real) == 0;
    }
    return is_exact;
}
