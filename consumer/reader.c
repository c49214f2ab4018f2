#include "consumer/reader.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"

#define METADATA_TIMEOUT_MS 2000
#define RECOUNT_INTERVAL_MS 3000

enum { GOAL_UNKNOWN = -1, GOAL_REACHED = -2 };

struct mr_reader {
    rd_kafka_t *client;
    rd_kafka_queue_t *queue;
    rd_kafka_topic_t *topic;
    mr_reader_options options;
    int64_t *goals; /* each partition's high watermark at its first fetch */
    int n_started, n_behind;
    int64_t recount_at_ms;
    rd_kafka_message_t *current;
};

void mr_reader_defaults(rd_kafka_conf_t *conf) {
    /* A fetch is counted as it travels, and compressed records can take many times that in memory. */
    rd_kafka_conf_set(conf, "max.partition.fetch.bytes", "131072", NULL, 0);
    rd_kafka_conf_set(conf, "queued.max.messages.kbytes", "32768", NULL, 0);
    rd_kafka_conf_set(conf, "fetch.queue.backoff.ms", "10", NULL, 0); /* from 2.2.0 */
    /* The end of a partition is known only from a fetch that waited in vain. */
    rd_kafka_conf_set(conf, "fetch.wait.max.ms", "100", NULL, 0);
}

static void on_queue_event(rd_kafka_t *client, void *context) {
    (void)client;
    const mr_reader *reader = context;
    reader->options.wake(reader->options.wake_context);
}

/* Starts the partitions that are not being read yet, since a topic can gain some at any time. Asking also
 * finds their leaders: a partition that starts before its leader is known waits half a second. */
static bool start_partitions(mr_reader *reader, mr_error *err) {
    const mr_reader_options *options = &reader->options;
    int count = MR_MAX(options->n_partitions, reader->n_started);
    const struct rd_kafka_metadata *metadata = NULL;
    if (reader->topic &&
        !rd_kafka_metadata(reader->client, 0, reader->topic, &metadata, METADATA_TIMEOUT_MS)) {
        if (metadata->topic_cnt == 1) count = MR_MAX(count, metadata->topics[0].partition_cnt);
        rd_kafka_metadata_destroy(metadata);
    }
    reader->recount_at_ms = mr_clock_ms() + RECOUNT_INTERVAL_MS;
    reader->goals = mr_realloc(reader->goals, (size_t)count, sizeof *reader->goals);
    for (; reader->topic && reader->n_started < count; reader->n_started++, reader->n_behind++) {
        int at = reader->n_started;
        int64_t offset = (size_t)at < options->n_offsets ? options->offsets[at] : RD_KAFKA_OFFSET_BEGINNING;
        reader->goals[at] = GOAL_UNKNOWN;
        if (rd_kafka_consume_start_queue(reader->topic, at, offset, reader->queue) != 0) break;
    }
    return reader->n_started == count || mr_fail(err, MR_SYSTEM, "cannot read %s: %s", options->topic,
                                                 rd_kafka_err2str(rd_kafka_last_error()));
}

mr_reader *mr_reader_create(rd_kafka_conf_t *conf, const mr_reader_options *options, mr_error *err) {
    char reason[MR_MAX_ERROR_BYTES];
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_CONSUMER, conf, reason, sizeof reason);
    if (!client) {
        rd_kafka_conf_destroy(conf);
        mr_error_set(err, MR_BAD_USAGE, "cannot make a Kafka consumer: %s", reason);
        return NULL;
    }
    mr_reader *reader = mr_alloc(1, sizeof *reader);
    *reader = (mr_reader){.client = client,
                          .queue = rd_kafka_queue_new(client),
                          .topic = rd_kafka_topic_new(client, options->topic, NULL),
                          .options = *options};
    if (options->wake) rd_kafka_queue_cb_event_enable(reader->queue, on_queue_event, reader);
    if (start_partitions(reader, err)) return reader;
    mr_reader_destroy(reader);
    return NULL;
}

void mr_reader_destroy(mr_reader *reader) {
    if (!reader) return;
    if (reader->current) rd_kafka_message_destroy(reader->current);
    rd_kafka_queue_cb_event_enable(reader->queue, NULL, NULL);
    for (int i = 0; i < reader->n_started; i++) rd_kafka_consume_stop(reader->topic, i);
    rd_kafka_queue_destroy(reader->queue);
    if (reader->topic) rd_kafka_topic_destroy(reader->topic);
    rd_kafka_destroy(reader->client);
    free(reader->goals);
    free(reader);
}

static void note_position(mr_reader *reader, int32_t partition, int64_t position) {
    int64_t *goal = &reader->goals[partition];
    if (*goal == GOAL_REACHED) return;
    if (*goal == GOAL_UNKNOWN) {
        int64_t low = 0;
        rd_kafka_get_watermark_offsets(reader->client, reader->options.topic, partition, &low, goal);
    }
    if (position < *goal) return;
    *goal = GOAL_REACHED;
    reader->n_behind--;
}

bool mr_reader_next(mr_reader *reader, int timeout_ms, const rd_kafka_message_t **record, mr_error *err) {
    if (timeout_ms > 0 && mr_clock_ms() >= reader->recount_at_ms && !start_partitions(reader, err))
        return false;
    for (*record = NULL;; timeout_ms = 0) {
        if (reader->current) rd_kafka_message_destroy(reader->current);
        const rd_kafka_message_t *message = reader->current =
            rd_kafka_consume_queue(reader->queue, timeout_ms);
        if (!message) break;
        if (!message->err) {
            note_position(reader, message->partition, message->offset + 1);
            *record = message;
            return true;
        }
        if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
            note_position(reader, message->partition, message->offset);
        } else if (message->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
            return mr_fail(err, MR_SYSTEM, "cannot read %s: this client needs the right to Read it",
                           reader->options.topic);
        } else {
            mr_log(MR_LOG_WARNING, "reading %s: %s", reader->options.topic, rd_kafka_message_errstr(message));
        }
    }
    rd_kafka_poll(reader->client, 0); /* the client's own events, which would otherwise pile up */
    return true;
}

bool mr_reader_has_caught_up(const mr_reader *reader) {
    return reader->n_behind == 0;
}
