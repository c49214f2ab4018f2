#include "producer/producer.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/secret.h"

#define PREPARE_TIMEOUT_MS 2000
#define REPORTS_TIMEOUT_MS 300
#define RECORD_OVERHEAD_BYTES 128 /* the framing of a record, and of a batch that holds only it */
#define HEADER_OVERHEAD_BYTES 10

typedef enum {
    UNINITIALISED, /* its id may have a transaction of an earlier client */
    READY,
    MUST_ABORT,
    BROKEN, /* the client can only be replaced */
} producer_state;

struct mr_producer {
    rd_kafka_conf_t *conf; /* for each client in turn */
    mr_producer_opener *open;
    rd_kafka_t *client;
    producer_state state;
    int timeout_ms;
    size_t max_record_bytes, batch_bytes;
    /* What the deliveries of the current commit reported. Its records are gone once it returns. */
    bool is_committing;
    bool batch_was_too_large;
    mr_error delivery_error;
};

void mr_producer_defaults(rd_kafka_conf_t *conf) {
    static const char *const settings[][2] = {
        {"compression.type", "zstd"},
        {"partitioner", "murmur2_random"},   /* places a key where Java's clients do */
        {"transaction.timeout.ms", "20000"}, /* how long a crash can hold up readers */
        {"batch.size", "65536"},             /* a consumer holds at least a batch of each partition */
        {"linger.ms", "100"},                /* a commit sends at once, so this only fills batches */
        {"delivery.report.only.error", "true"},
    };
    for (size_t i = 0; i < MR_COUNT(settings); i++) {
        rd_kafka_conf_set(conf, settings[i][0], settings[i][1], NULL, 0);
    }
}

size_t mr_record_size(const mr_record *record) {
    size_t bytes = RECORD_OVERHEAD_BYTES + record->key.size + record->value.size;
    const char *name = NULL;
    const void *value = NULL;
    size_t size = 0;
    for (size_t i = 0; record->headers && !rd_kafka_header_get_all(record->headers, i, &name, &value, &size);
         i++) {
        bytes += HEADER_OVERHEAD_BYTES + mr_str_of(name).size + size;
    }
    return bytes;
}

/* ---- Errors ---- */

/* Errors that no retry mends. */
static bool is_final(rd_kafka_resp_err_t code) {
    switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
    case RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_INVALID_RECORD: /* such as one with no key, for a compacted topic */
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
    case RD_KAFKA_RESP_ERR__QUEUE_FULL: /* set too small to hold one transaction */
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE: return true;
    default: return false;
    }
}

static void list_topics(const mr_transaction *transaction, mr_buf *out) {
    const mr_record *records = transaction->records;
    for (size_t i = 0; i < transaction->n_records; i++) {
        size_t first = 0;
        while (strcmp(records[first].topic, records[i].topic) != 0) first++;
        if (first == i) mr_buf_printf(out, "%s%s", i ? ", " : "", records[i].topic);
    }
}

static void add_hint(const mr_producer *producer, const mr_transaction *transaction, rd_kafka_resp_err_t code,
                     mr_buf *out) {
    char id[MR_MAX_ERROR_BYTES] = "";
    size_t size = sizeof id;
    if (code == RD_KAFKA_RESP_ERR__FENCED) {
        mr_buf_add_text(out, " (a transaction timed out, or another process has the same --instance-id)");
    } else if (code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED) {
        mr_buf_add_text(out, ": this client needs the right to Read the group");
    } else if (code == RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED) {
        rd_kafka_conf_get(producer->conf, "transactional.id", id, &size);
        mr_buf_printf(out, ": this client needs the right to Write the transactional id %.*s", (int)sizeof id,
                      id);
    } else if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED && transaction) {
        mr_buf_add_text(out, ": this client needs the right to Write to each of ");
        list_topics(transaction, out);
    }
}

/* Takes `error`, which is of the transaction, or of preparing for one if that is NULL. */
static bool fail(const mr_producer *producer, const mr_transaction *transaction, rd_kafka_error_t *error,
                 mr_error *err) {
    rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    mr_buf hint = {0};
    add_hint(producer, transaction, code, &hint);
    mr_error_set(err, is_final(code) ? MR_SYSTEM : MR_UNAVAILABLE, "cannot %s: %s%s",
                 transaction ? "commit a transaction" : "start transactions",
                 mr_secret_quote(rd_kafka_error_string(error)).text, mr_buf_str(&hint).data);
    mr_buf_free(&hint);
    rd_kafka_error_destroy(error);
    return false;
}

static void on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *context) {
    mr_producer *producer = context;
    if (!message->err || message->err == RD_KAFKA_RESP_ERR__PURGE_QUEUE || !producer->is_committing) return;
    mr_record *record = message->_private;
    /* The commit would otherwise wait, until it timed out, for records that will now never be sent. */
    if (producer->delivery_error.status == MR_OK) rd_kafka_yield(client);
    if (producer->delivery_error.status != MR_SYSTEM) {
        const char *hint =
            message->err == RD_KAFKA_RESP_ERR_INVALID_RECORD
                ? " (a compacted topic refuses records with no key: set its cleanup.policy to delete)"
            : message->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED
                ? ": this client needs the right to Write to it"
                : "";
        mr_error_set(&producer->delivery_error, is_final(message->err) ? MR_SYSTEM : MR_UNAVAILABLE,
                     "cannot write to %s: %s%s", record->topic, rd_kafka_err2str(message->err), hint);
    }
    if (message->err == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
        message->err == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE) {
        /* A topic's limit is on batches, so a record is to blame only if it can have had no company. */
        record->too_large = record->key.size + record->value.size >= producer->batch_bytes;
        if (!record->too_large) producer->batch_was_too_large = true;
    }
}

/* ---- The client ---- */

static size_t get_number(const rd_kafka_conf_t *conf, const char *name) {
    char text[32] = "";
    size_t size = sizeof text;
    rd_kafka_conf_get(conf, name, text, &size);
    return strtoull(text, NULL, 10);
}

static bool open_client(mr_producer *producer, mr_error *err) {
    producer->client = producer->open(RD_KAFKA_PRODUCER, rd_kafka_conf_dup(producer->conf), err);
    if (!producer->client) return false;
    producer->state = UNINITIALISED;
    return true;
}

static void close_client(mr_producer *producer) {
    if (!producer->client) return;
    rd_kafka_purge(producer->client, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    rd_kafka_poll(producer->client, 0);
    rd_kafka_destroy(producer->client);
    producer->client = NULL;
}

mr_producer *mr_producer_create(rd_kafka_conf_t *conf, mr_producer_opener *open, mr_error *err) {
    mr_producer *producer = mr_alloc(1, sizeof *producer);
    rd_kafka_conf_set_opaque(conf, producer);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    producer->conf = conf;
    producer->open = open;
    producer->timeout_ms = (int)get_number(conf, "transaction.timeout.ms");
    producer->max_record_bytes = get_number(conf, "message.max.bytes");
    producer->batch_bytes = get_number(conf, "batch.size");
    if (open_client(producer, err)) return producer;
    mr_producer_destroy(producer);
    return NULL;
}

void mr_producer_destroy(mr_producer *producer) {
    if (!producer) return;
    close_client(producer);
    rd_kafka_conf_destroy(producer->conf);
    free(producer);
}

size_t mr_producer_max_record_bytes(const mr_producer *producer) {
    return producer->max_record_bytes;
}

/* librdkafka asks for a producer id at once if it has a connection, and otherwise on a slow timer. */
static rd_kafka_error_t *initialise(mr_producer *producer) {
    const struct rd_kafka_metadata *metadata = NULL;
    if (!rd_kafka_metadata(producer->client, 0, NULL, &metadata, PREPARE_TIMEOUT_MS)) {
        rd_kafka_metadata_destroy(metadata);
    }
    return rd_kafka_init_transactions(producer->client, PREPARE_TIMEOUT_MS);
}

bool mr_producer_prepare(mr_producer *producer, mr_error *err) {
    if (producer->state == MUST_ABORT) {
        rd_kafka_error_t *error = rd_kafka_abort_transaction(producer->client, PREPARE_TIMEOUT_MS);
        producer->state = error ? BROKEN : READY;
        rd_kafka_error_destroy(error);
    }
    if (producer->state == BROKEN) {
        close_client(producer);
        if (!open_client(producer, err)) return false;
    }
    rd_kafka_poll(producer->client, 0);
    if (producer->state == READY) return true;

    rd_kafka_error_t *error = initialise(producer);
    if (error && !rd_kafka_error_is_retriable(error)) producer->state = BROKEN;
    if (error) return fail(producer, NULL, error, err);
    producer->state = READY;
    return true;
}

/* ---- Committing ---- */

static bool check_sizes(const mr_producer *producer, const mr_transaction *transaction, mr_error *err) {
    bool fits = true;
    for (size_t i = 0; i < transaction->n_records; i++) {
        mr_record *record = &transaction->records[i];
        record->too_large = mr_record_size(record) > producer->max_record_bytes;
        if (record->too_large) {
            fits = mr_fail(err, MR_UNAVAILABLE, "a record for %s is past message.max.bytes", record->topic);
        }
    }
    return fits;
}

static rd_kafka_error_t *send_record(mr_producer *producer, mr_record *record) {
    rd_kafka_headers_t *headers = record->headers ? rd_kafka_headers_copy(record->headers) : NULL;
    rd_kafka_resp_err_t code = rd_kafka_producev(
        producer->client, RD_KAFKA_V_TOPIC(record->topic), RD_KAFKA_V_PARTITION(record->partition),
        RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_KEY(record->key.data, record->key.size),
        RD_KAFKA_V_VALUE((void *)record->value.data, record->value.size), RD_KAFKA_V_HEADERS(headers),
        RD_KAFKA_V_OPAQUE(record), RD_KAFKA_V_END);
    if (!code) return NULL;
    /* mr_record_size cannot see what a header's name holds after a NUL. */
    record->too_large = code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
    if (headers) rd_kafka_headers_destroy(headers);
    return rd_kafka_error_new(code, "%s: %s", record->topic, rd_kafka_err2str(code));
}

static int time_left_ms(int64_t deadline_ms) {
    int64_t left_ms = deadline_ms - mr_clock_ms();
    return (int)MR_MAX(left_ms, 1);
}

static rd_kafka_error_t *run_transaction(mr_producer *producer, const mr_transaction *transaction) {
    int64_t deadline_ms = mr_clock_ms() + producer->timeout_ms;
    rd_kafka_error_t *error = rd_kafka_begin_transaction(producer->client);
    for (size_t i = 0; !error && i < transaction->n_records; i++) {
        error = send_record(producer, &transaction->records[i]);
    }
    if (!error && transaction->offsets) {
        /* Whatever its timeout, this waits for as long as the group's coordinator cannot be reached. */
        error = rd_kafka_send_offsets_to_transaction(producer->client, transaction->offsets,
                                                     transaction->membership, time_left_ms(deadline_ms));
    }
    return error ? error : rd_kafka_commit_transaction(producer->client, time_left_ms(deadline_ms));
}

static void shrink_batches(mr_producer *producer) {
    char text[32];
    producer->batch_bytes = MR_MAX(producer->batch_bytes / 4, 1);
    (void)snprintf(text, sizeof text, "%zu", producer->batch_bytes);
    rd_kafka_conf_set(producer->conf, "batch.size", text, NULL, 0);
}

bool mr_producer_commit(mr_producer *producer, const mr_transaction *transaction, mr_error *err) {
    if (!check_sizes(producer, transaction, err)) return false;
    producer->is_committing = true;
    producer->batch_was_too_large = false;
    producer->delivery_error.status = MR_OK;
    rd_kafka_error_t *error = run_transaction(producer, transaction);
    if (!error) {
        producer->is_committing = false;
        return true;
    }
    /* Reports are collected now, while the records are still there. */
    rd_kafka_purge(producer->client, RD_KAFKA_PURGE_F_QUEUE);
    bool is_quiet = rd_kafka_flush(producer->client, REPORTS_TIMEOUT_MS) == RD_KAFKA_RESP_ERR_NO_ERROR;
    producer->is_committing = false;

    /* A client whose id has expired can abort, but may then be refused again, many times over. */
    bool has_expired = rd_kafka_error_code(error) == RD_KAFKA_RESP_ERR_INVALID_PRODUCER_ID_MAPPING;
    bool can_abort = rd_kafka_error_txn_requires_abort(error) && !has_expired && is_quiet &&
                     !producer->batch_was_too_large;
    producer->state = can_abort ? MUST_ABORT : BROKEN;
    if (producer->batch_was_too_large) shrink_batches(producer);
    fail(producer, transaction, error, err);
    mr_status cause = producer->delivery_error.status; /* which names the topic */
    if (cause == MR_SYSTEM || cause == err->status) *err = producer->delivery_error;
    return false;
}
