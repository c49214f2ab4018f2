/* Transactions, whose outcome a worker may not learn. */
#include "base/alloc.h"
#include "tests/sim/world.h"
#include "worker/headers.h"

#define CLIENT_RECORD_BYTES 1000000

static void apply_write(const sim_write *write) {
    if (write->topic == MR_TOPIC_BATCHES) {
        sim_post(write->partition, write->key, write->value);
    } else if (write->job < 0) {
        sim.n_worker_metrics++;
    } else {
        sim_job *job = &sim.jobs[write->job];
        if (write->topic == MR_TOPIC_RESULTS) job->outcome = write->outcome;
        job->results += write->topic == MR_TOPIC_RESULTS;
        job->letters += write->topic == MR_TOPIC_DEAD_LETTERS;
        job->metrics += write->topic == MR_TOPIC_METRICS;
    }
}

static void apply(const sim_transaction *transaction) {
    for (size_t i = 0; i < transaction->n_writes; i++) apply_write(&transaction->writes[i]);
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
    for (size_t i = 0; i < SIM_PARTITIONS; i++) mr_str_free(&transaction->bookmarks[i].metadata);
    for (size_t i = 0; i < transaction->n_writes; i++) {
        mr_str_free(&transaction->writes[i].key);
        mr_str_free(&transaction->writes[i].value);
    }
    free(transaction->writes);
    *transaction = (sim_transaction){0};
}

static int number_after(const char *text, const char *label) {
    const char *at = strstr(text, label);
    return at ? (int)strtol(at + strlen(label), NULL, 10) : -1;
}

static mr_status read_outcome(const char *result) {
    static const char label[] = "\"code\":\"";
    static const mr_status outcomes[] = {MR_BAD_JOB, MR_JOB_TOO_LONG, MR_CANCELLED,
                                         MR_EXPIRED, MR_WRONG_MODEL,  MR_CRASHED};
    const char *at = strstr(result, label);
    for (size_t i = 0; at && i < MR_COUNT(outcomes); i++) {
        const char *code = mr_status_code(outcomes[i]);
        if (strncmp(at + strlen(label), code, strlen(code)) == 0) return outcomes[i];
    }
    assert_null(at);
    return MR_OK;
}

/* A job's name is its number too, which the line header gives it. */
static sim_write read_record(const mr_record *record) {
    sim_write write = {.job = -1, .partition = record->partition};
    while (record->topic != sim_topics.name[write.topic]) write.topic++;
    if (write.topic == MR_TOPIC_BATCHES) {
        write.key = mr_str_copy(record->key);
        write.value = mr_str_copy(record->value);
        return write;
    }
    write.job = number_after(record->value.data, "\"id\":\"");
    if (write.topic != MR_TOPIC_RESULTS) return write;
    assert_int_equal(mr_header_number(record->headers, MR_HEADER_LINE), write.job);
    write.outcome = read_outcome(record->value.data);
    if (write.outcome == MR_OK) assert_int_equal(number_after(record->value.data, "\"text\":\""), write.job);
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
    if (sim_has_fault()) return mr_fail(err, MR_UNAVAILABLE, "no coordinator");
    sim_decide(self);
    return true;
}

static bool refuse_large_records(mr_record *records, size_t count) {
    bool is_refused = false;
    for (size_t i = 0; i < count; i++) {
        bool is_large = records[i].topic != sim_topics.name[MR_TOPIC_BATCHES] &&
                        mr_record_size(&records[i]) > SIM_RECORD_BYTES;
        records[i].too_large = is_large && (!is_refused || sim_chance(70)); /* one can hide later ones */
        is_refused = is_refused || records[i].too_large;
    }
    sim.n_refused += is_refused;
    return is_refused;
}

static bool commit(void *self, mr_record *records, size_t n_records, const mr_bookmark *bookmarks,
                   size_t n_bookmarks, mr_error *err) {
    sim_node *node = self;
    assert_false(node->transaction.is_open);
    bool is_fenced = node->is_evicted && n_bookmarks > 0; /* the group hears only of offsets */
    sim.n_fenced += is_fenced;
    if (refuse_large_records(records, n_records) || is_fenced) return mr_fail(err, MR_UNAVAILABLE, "aborted");

    open_transaction(&node->transaction, records, n_records, bookmarks, n_bookmarks);
    bool is_in_doubt = sim_has_fault();
    node->transaction.will_commit = !is_in_doubt || sim_chance(50);
    sim.n_late_commits += is_in_doubt && node->transaction.will_commit;
    if (is_in_doubt) return mr_fail(err, MR_UNAVAILABLE, "timed out");
    for (size_t i = 0; i < n_bookmarks; i++) node->lanes[bookmarks[i].partition].knows_commit = true;
    sim_decide(node);
    return true;
}

mr_producer_port sim_producer_port(sim_node *node) {
    mr_producer_port port = {.prepare = prepare, .commit = commit, .self = node};
    for (int i = 0; i < MR_N_TOPICS; i++) {
        port.max_record_bytes[i] = sim.tells_record_limit ? SIM_RECORD_BYTES : CLIENT_RECORD_BYTES;
    }
    return port;
}
