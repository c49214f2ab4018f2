#include "consumer/reader.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/pool.h"
#include "base/secret.h"

#define METADATA_TIMEOUT_MS 2000
#define RECOUNT_INTERVAL_MS 3000

#define UNKNOWN (-1)

typedef struct {
    bool is_read, has_caught_up;
    int64_t goal; /* the high watermark at its first fetch */
} part;

struct mr_reader {
    rd_kafka_t *client;
    rd_kafka_queue_t *queue;
    rd_kafka_topic_t *topic;
    mr_reader_options options;
    part *parts;
    int n_started, n_behind;
    int64_t recount_at_ms;
    rd_kafka_message_t *current;

    /* Counting waits for a broker, which a caller's timeout must not, so a recount has a thread. */
    pthread_t counter;
    bool is_counting;
    atomic_int counted; /* UNKNOWN until it has finished */
};

int64_t *mr_reader_only(int32_t partition, size_t count) {
    int64_t *offsets = mr_alloc(count, sizeof *offsets);
    for (size_t i = 0; i < count; i++)
        offsets[i] = i == (size_t)partition ? RD_KAFKA_OFFSET_BEGINNING : MR_READER_SKIP;
    return offsets;
}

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

/* 0 if no broker says. */
static int ask_for_count(const mr_reader *reader) {
    const struct rd_kafka_metadata *metadata = NULL;
    if (!reader->topic || rd_kafka_metadata(reader->client, 0, reader->topic, &metadata, METADATA_TIMEOUT_MS))
        return 0;
    int count = metadata->topic_cnt == 1 ? metadata->topics[0].partition_cnt : 0;
    rd_kafka_metadata_destroy(metadata);
    return count;
}

/* A partition that starts before its leader's thread has taken it waits half a second. The first answer names
 * the leaders. A second request queues behind the handing over if it goes to the leader, and otherwise
 * gives that a round trip's time. */
static int count_partitions(const mr_reader *reader) {
    int count = ask_for_count(reader);
    if (count > reader->n_started) ask_for_count(reader);
    return count;
}

/* Starts those of `counted` partitions that are not being read yet. */
static bool start_partitions(mr_reader *reader, int counted, mr_error *err) {
    const mr_reader_options *options = &reader->options;
    int count = MR_MAX(counted, MR_MAX(options->n_partitions, reader->n_started));
    reader->recount_at_ms = mr_clock_ms() + RECOUNT_INTERVAL_MS;
    reader->parts = mr_realloc(reader->parts, (size_t)count, sizeof *reader->parts);
    for (; reader->topic && reader->n_started < count; reader->n_started++) {
        int at = reader->n_started;
        int64_t offset = (size_t)at < options->n_offsets ? options->offsets[at] : RD_KAFKA_OFFSET_BEGINNING;
        reader->parts[at] = (part){.is_read = offset != MR_READER_SKIP, .goal = UNKNOWN};
        if (!reader->parts[at].is_read) continue;
        if (rd_kafka_consume_start_queue(reader->topic, at, offset, reader->queue) != 0) break;
        reader->n_behind++;
    }
    return reader->n_started == count || mr_fail(err, MR_SYSTEM, "cannot read %s: %s", options->topic,
                                                 rd_kafka_err2str(rd_kafka_last_error()));
}

static void *count_aside(void *context) {
    mr_reader *reader = context;
    reader->counted = count_partitions(reader);
    return NULL;
}

/* A topic can gain partitions at any time. */
static bool recount(mr_reader *reader, mr_error *err) {
    if (!reader->is_counting) {
        if (mr_clock_ms() < reader->recount_at_ms) return true;
        reader->counted = UNKNOWN;
        return reader->is_counting =
                   mr_thread_start(&reader->counter, "mr-recount", count_aside, reader, err);
    }
    if (reader->counted == UNKNOWN) return true;
    pthread_join(reader->counter, NULL);
    reader->is_counting = false;
    return start_partitions(reader, reader->counted, err);
}

mr_reader *mr_reader_create(rd_kafka_t *client, const mr_reader_options *options, mr_error *err) {
    mr_reader *reader = mr_alloc(1, sizeof *reader);
    *reader = (mr_reader){.client = client,
                          .queue = rd_kafka_queue_new(client),
                          .topic = rd_kafka_topic_new(client, options->topic, NULL),
                          .options = *options};
    if (options->wake) rd_kafka_queue_cb_event_enable(reader->queue, on_queue_event, reader);
    bool ok = start_partitions(reader, count_partitions(reader), err);
    reader->options.n_offsets = 0; /* they were the caller's */
    if (ok) return reader;
    mr_reader_destroy(reader);
    return NULL;
}

void mr_reader_destroy(mr_reader *reader) {
    if (!reader) return;
    if (reader->is_counting) pthread_join(reader->counter, NULL);
    if (reader->current) rd_kafka_message_destroy(reader->current);
    rd_kafka_queue_cb_event_enable(reader->queue, NULL, NULL);
    for (int i = 0; i < reader->n_started; i++) {
        if (reader->parts[i].is_read) rd_kafka_consume_stop(reader->topic, i);
    }
    rd_kafka_queue_destroy(reader->queue);
    if (reader->topic) rd_kafka_topic_destroy(reader->topic);
    rd_kafka_destroy(reader->client);
    free(reader->parts);
    free(reader);
}

static void note_position(mr_reader *reader, int32_t partition, int64_t position) {
    part *own = &reader->parts[partition];
    if (own->has_caught_up) return;
    if (own->goal == UNKNOWN) {
        int64_t low = 0;
        rd_kafka_get_watermark_offsets(reader->client, reader->options.topic, partition, &low, &own->goal);
    }
    own->has_caught_up = position >= own->goal;
    reader->n_behind -= own->has_caught_up;
}

bool mr_reader_next(mr_reader *reader, int timeout_ms, const rd_kafka_message_t **record, mr_error *err) {
    if (timeout_ms > 0 && !recount(reader, err)) return false;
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
            mr_log(MR_LOG_WARNING, "reading %s: %s", reader->options.topic,
                   mr_secret_quote(rd_kafka_message_errstr(message)).text);
        }
    }
    rd_kafka_poll(reader->client, 0); /* the client's own events, which would otherwise pile up */
    return true;
}

bool mr_reader_has_caught_up(const mr_reader *reader) {
    return reader->n_behind == 0;
}
