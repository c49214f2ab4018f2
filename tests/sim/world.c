#include "tests/sim/world.h"

#include "base/alloc.h"
#include "base/log.h"
#include "worker/headers.h"

sim_world sim;

static const mr_topics topics = {{"jobs", "results", "dead-letters", "metrics", "batches"}};

bool sim_chance(int percent) {
    return test_int(&sim.rng, 0, 99) < percent;
}

static bool has_fault(void) {
    return sim.brokers_are_down || sim_chance(sim.fault_percent);
}

static int64_t now_ms(void) {
    return sim.now_ms;
}

/* ---- Transactions ---- */

static void apply(const sim_transaction *transaction) {
    for (size_t i = 0; i < transaction->n_writes; i++) {
        const sim_write *write = &transaction->writes[i];
        if (write->job < 0) {
            sim.n_worker_metrics++;
            continue;
        }
        sim_job *job = &sim.jobs[write->job];
        job->results += write->topic == MR_TOPIC_RESULTS;
        job->errors += write->is_error;
        job->letters += write->topic == MR_TOPIC_DEAD_LETTERS;
        job->metrics += write->topic == MR_TOPIC_METRICS;
    }
    for (size_t i = 0; i < transaction->n_bookmarks; i++) {
        const mr_bookmark *bookmark = &transaction->bookmarks[i];
        mr_bookmark *stored = &sim.commits[bookmark->partition];
        assert_true(bookmark->offset >= stored->offset);
        mr_str_free(&stored->metadata);
        *stored = (mr_bookmark){bookmark->partition, bookmark->offset, mr_str_copy(bookmark->metadata)};
    }
    sim.n_commits++;
}

void sim_decide(sim_node *node) {
    sim_transaction *transaction = &node->transaction;
    if (transaction->will_commit) apply(transaction);
    for (size_t i = 0; i < transaction->n_bookmarks; i++) mr_str_free(&transaction->bookmarks[i].metadata);
    free(transaction->writes);
    *transaction = (sim_transaction){0};
}

static bool is_stable(int partition) {
    for (int n = 0; n < SIM_NODES; n++) {
        const sim_transaction *transaction = &sim.nodes[n].transaction;
        for (size_t i = 0; i < transaction->n_bookmarks; i++) {
            if (transaction->bookmarks[i].partition == partition) return false;
        }
    }
    return true;
}

static int number_after(const char *text, const char *label) {
    const char *at = strstr(text, label);
    return at ? (int)strtol(at + strlen(label), NULL, 10) : -1;
}

/* A job's name is its number too, which the line header gives it. */
static sim_write read_record(const mr_record *record) {
    sim_write write = {.job = number_after(record->value.data, "\"id\":\"")};
    while (record->topic != topics.name[write.topic]) write.topic++;
    if (write.topic == MR_TOPIC_RESULTS) {
        assert_int_equal(mr_header_number(record->headers, MR_HEADER_LINE), write.job);
        write.is_error = !strstr(record->value.data, "\"error\":null");
        if (!write.is_error) assert_int_equal(number_after(record->value.data, "\"text\":\""), write.job);
    }
    return write;
}

static void open_transaction(sim_transaction *transaction, const mr_record *records, size_t n_records,
                             const mr_bookmark *bookmarks, size_t n_bookmarks) {
    *transaction = (sim_transaction){.is_open = true,
                                     .writes = mr_alloc(n_records, sizeof(sim_write)),
                                     .n_writes = n_records,
                                     .n_bookmarks = n_bookmarks};
    for (size_t i = 0; i < n_records; i++) transaction->writes[i] = read_record(&records[i]);
    for (size_t i = 0; i < n_bookmarks; i++) {
        transaction->bookmarks[i] = bookmarks[i];
        transaction->bookmarks[i].metadata = mr_str_copy(bookmarks[i].metadata);
        sim.longest_metadata = MR_MAX(sim.longest_metadata, bookmarks[i].metadata.size);
    }
    assert_true(sim.longest_metadata < MR_MAX_COMMIT_METADATA_BYTES);
}

static bool prepare(void *self, mr_error *err) {
    if (has_fault()) return mr_fail(err, MR_UNAVAILABLE, "no coordinator");
    sim_decide(self);
    return true;
}

static bool commit(void *self, mr_record *records, size_t n_records, const mr_bookmark *bookmarks,
                   size_t n_bookmarks, mr_error *err) {
    sim_node *node = self;
    assert_false(node->transaction.is_open);
    bool is_refused = false;
    for (size_t i = 0; i < n_records; i++) {
        /* The first refusal can hide later ones. */
        records[i].too_large =
            mr_record_size(&records[i]) > SIM_RECORD_BYTES && (!is_refused || sim_chance(70));
        is_refused = is_refused || records[i].too_large;
    }
    sim.n_fenced += node->is_evicted;
    if (is_refused || node->is_evicted) return mr_fail(err, MR_UNAVAILABLE, "aborted");

    open_transaction(&node->transaction, records, n_records, bookmarks, n_bookmarks);
    bool is_in_doubt = has_fault();
    node->transaction.will_commit = !is_in_doubt || sim_chance(50);
    sim.n_late_commits += is_in_doubt && node->transaction.will_commit;
    if (is_in_doubt) return mr_fail(err, MR_UNAVAILABLE, "timed out");
    sim_decide(node);
    return true;
}

/* ---- The group ---- */

static bool read_commits(void *self, mr_bookmark *bookmarks, size_t count, mr_error *err) {
    (void)self;
    for (size_t i = 0; i < count; i++) {
        if (has_fault() || !is_stable(bookmarks[i].partition))
            return mr_fail(err, MR_UNAVAILABLE, "unstable");
        const mr_bookmark *stored = &sim.commits[bookmarks[i].partition];
        mr_str_free(&bookmarks[i].metadata);
        bookmarks[i] = (mr_bookmark){stored->partition, stored->offset, mr_str_copy(stored->metadata)};
    }
    return true;
}

static bool poll_group(void *self, const mr_group_listener *listener, mr_error *err) {
    sim_node *node = self;
    if (node->is_evicted && sim_chance(80)) return true; /* it works on, unaware */
    for (int p = 0; p < SIM_PARTITIONS; p++) {
        if (node->is_evicted || node->holds[p] == SIM_REVOKING) {
            if (!node->is_evicted) listener->revoking(listener->context);
            listener->revoked(listener->context, p);
            node->holds[p] = SIM_NOT_HELD;
        } else if (node->holds[p] == SIM_ASSIGNED && is_stable(p)) {
            node->holds[p] = SIM_HELD;
            node->positions[p] = sim.commits[p].offset;
            node->reported_ends[p] = -1;
            if (!listener->assigned(listener->context, &sim.commits[p], err)) return false;
        }
    }
    node->is_evicted = false;
    return true;
}

void sim_move(int partition, sim_node *node) {
    for (int n = 0; n < SIM_NODES; n++) {
        sim_node *owner = &sim.nodes[n];
        if (owner->is_evicted || owner->holds[partition] == SIM_NOT_HELD) continue;
        if (owner != node) owner->holds[partition] = SIM_REVOKING;
        return;
    }
    if (node->worker && !node->is_evicted) node->holds[partition] = SIM_ASSIGNED;
}

/* ---- The log ---- */

void sim_append(int partition, sim_kind kind, int gap) {
    sim.jobs = mr_grow(sim.jobs, &sim.jobs_capacity, sim.n_jobs + 1, sizeof *sim.jobs);
    sim.ends[partition] += gap;
    sim.jobs[sim.n_jobs++] = (sim_job){.kind = kind, .partition = partition, .offset = sim.ends[partition]++};
}

static void write_job(int number, mr_input *input) {
    static const char large[SIM_RECORD_BYTES];
    sim_kind kind = sim.jobs[number].kind;
    input->offset = sim.jobs[number].offset;
    input->headers = rd_kafka_headers_new(2);
    mr_header_add_number(input->headers, MR_HEADER_LINE, number);
    if (kind == SIM_LARGE_HEADER) rd_kafka_header_add(input->headers, "large", -1, large, sizeof large);
    if (kind == SIM_TOMBSTONE) return;
    mr_buf value = {0};
    mr_buf_printf(&value, "{\"prompt\": \"%d\"", number);
    if (kind == SIM_LARGE_BAD) mr_buf_add(&value, large, sizeof large);
    if (kind != SIM_BAD) mr_buf_add_byte(&value, '}');
    input->value = mr_buf_take(&value);
}

static mr_take take(void *self, int32_t partition, mr_input *input) {
    sim_node *node = self;
    assert_true(node->holds[partition] == SIM_HELD || node->holds[partition] == SIM_REVOKING);
    int64_t *position = &node->positions[partition];
    if (sim_chance(sim.fault_percent)) return MR_TAKE_NOTHING;
    if (sim_chance(sim.fault_percent / 4)) *position -= test_int(&sim.rng, 1, 4);
    for (size_t i = 0; i < sim.n_jobs; i++) {
        const sim_job *job = &sim.jobs[i];
        if (job->partition != partition || job->offset < *position || job->is_gone) continue;
        write_job((int)i, input);
        *position = job->offset + 1;
        return MR_TAKE_RECORD;
    }
    if (node->reported_ends[partition] == sim.ends[partition]) return MR_TAKE_NOTHING;
    input->offset = node->reported_ends[partition] = *position = sim.ends[partition];
    return MR_TAKE_END;
}

/* ---- Workers ---- */

void sim_start(sim_node *node) {
    mr_worker_options options = {.name = "sim",
                                 .topics = topics,
                                 .format = MR_FORMAT_JSON,
                                 .commit_interval_ms = MR_DEFAULT_COMMIT_INTERVAL_MS,
                                 .metrics_interval_ms = MR_DEFAULT_METRICS_INTERVAL_MS};
    mr_worker_ports ports = {.consumer = {poll_group, take, read_commits, node},
                             .producer = {prepare, commit, 1000000, node},
                             .engine = sim_engine_port(node),
                             .clock = {now_ms, now_ms}};
    mr_error err;
    node->tasks = mr_alloc(sim.capacity, sizeof *node->tasks);
    node->worker = mr_worker_create(&options, &ports, &err);
    assert_non_null(node->worker);
}

void sim_crash(sim_node *node) {
    mr_worker_destroy(node->worker);
    free(node->tasks);
    *node = (sim_node){.transaction = node->transaction};
}

int sim_step(sim_node *node) {
    int wait_ms = 0;
    mr_error err;
    if (!mr_worker_step(node->worker, &wait_ms, &err)) fail_msg("the worker failed: %s", err.message);
    return wait_ms;
}

void sim_begin(uint64_t seed, size_t capacity) {
    mr_log_set_level(MR_LOG_ERROR);
    sim = (sim_world){.rng = {seed << 32}, .capacity = capacity};
    for (int p = 0; p < SIM_PARTITIONS; p++) sim.commits[p] = (mr_bookmark){.partition = p, .offset = -1};
}

void sim_end(void) {
    for (int n = 0; n < SIM_NODES; n++) {
        sim_crash(&sim.nodes[n]);
        sim_decide(&sim.nodes[n]);
    }
    for (int p = 0; p < SIM_PARTITIONS; p++) mr_str_free(&sim.commits[p].metadata);
    free(sim.jobs);
}
