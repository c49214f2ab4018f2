#include "consumer/consumer.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "consumer/lanes.h"

#define READ_COMMITS_TIMEOUT_MS 2000
#define CLOSE_TIMEOUT_MS 5000
#define CLOSE_POLL_MS 10
#define IDLE_NOTICE_MS 5000 /* longer than the two rounds of a cooperative rebalance take */
#define NEVER INT64_MAX

struct mr_consumer {
    rd_kafka_t *client;
    /* Reads commits, and never joins. A broker answers a connection's requests in order, and holds a member's
     * JoinGroup for as long as the rebalance takes: a whole session, if it waits for one that vanished. */
    rd_kafka_t *observer; /* NULL when alone */
    mr_consumer_options options;
    rd_kafka_queue_t *group_queue;
    mr_lanes lanes;
    bool has_started, has_joined, is_member;
    int64_t idle_notice_ms;            /* when to say why it has no partition */
    const mr_group_listener *listener; /* during a poll */
};

static void set_number(rd_kafka_conf_t *conf, const char *name, int value) {
    char text[16];
    (void)snprintf(text, sizeof text, "%d", value);
    rd_kafka_conf_set(conf, name, text, NULL, 0);
}

void mr_consumer_defaults(rd_kafka_conf_t *conf, int n_partitions) {
    rd_kafka_conf_set(conf, "partition.assignment.strategy", "cooperative-sticky", NULL, 0);
    /* These bound each partition's queue. A fetch is counted as it travels, and compressed jobs can take
     * a hundred times that in memory. Brokers send a batch whole, even past the limit. */
    int bytes = MR_MAX(MR_MAX_PREFETCH_BYTES / n_partitions, 64 << 10);
    set_number(conf, "queued.min.messages", MR_MAX(MR_MAX_PREFETCH_JOBS / n_partitions, 64));
    set_number(conf, "queued.max.messages.kbytes", bytes >> 10);
    set_number(conf, "max.partition.fetch.bytes", bytes / 64);
    /* Before 2.2.0 there is no such setting, and a full queue is looked at again within a second. */
    set_number(conf, "fetch.queue.backoff.ms", 100);
}

/* ---- Rebalancing ---- */

static void assign(mr_consumer *consumer, const rd_kafka_topic_partition_list_t *list) {
    for (int i = 0; i < list->cnt; i++) mr_lanes_open(&consumer->lanes, list->elems[i].partition);
    mr_lanes_note_failure(&consumer->lanes, rd_kafka_incremental_assign(consumer->client, list));
}

static void revoke(mr_consumer *consumer, const rd_kafka_topic_partition_list_t *list, bool is_lost) {
    const mr_group_listener *listener = consumer->listener;
    if (listener && !is_lost) listener->revoking(listener->context);
    for (int i = 0; i < list->cnt; i++) {
        if (listener) listener->revoked(listener->context, list->elems[i].partition);
        mr_lanes_close(&consumer->lanes, list->elems[i].partition);
    }
    mr_lanes_note_failure(&consumer->lanes, rd_kafka_incremental_unassign(consumer->client, list));
}

static void on_rebalance(rd_kafka_t *client, rd_kafka_resp_err_t event, rd_kafka_topic_partition_list_t *list,
                         void *context) {
    mr_consumer *consumer = context;
    bool is_lost = rd_kafka_assignment_lost(client); /* assigning or unassigning resets it */
    bool gains = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    if (gains) {
        consumer->has_joined = true;
        assign(consumer, list);
    } else {
        revoke(consumer, list, is_lost);
    }
    if (!consumer->listener) return;
    mr_lanes_repeat_seeks(&consumer->lanes);
    consumer->idle_notice_ms =
        mr_lanes_count_open(&consumer->lanes) > 0 ? NEVER : mr_clock_ms() + IDLE_NOTICE_MS;
    consumer->is_member = !is_lost;
    if (list->cnt == 0) return;
    const char *verb = is_lost ? "lost" : "handed over";
    mr_log(is_lost ? MR_LOG_WARNING : MR_LOG_INFO, "%s %d partitions of %s, and now has %d",
           gains ? "was given" : verb, list->cnt, consumer->options.topic,
           mr_lanes_count_open(&consumer->lanes));
}

static void explain_idleness(mr_consumer *consumer) {
    if (mr_clock_ms() < consumer->idle_notice_ms) return;
    consumer->idle_notice_ms = NEVER;
    if (consumer->is_member) {
        mr_log(MR_LOG_WARNING,
               "idle: other workers hold all %d partitions of %s. Add partitions, or run fewer workers",
               consumer->options.n_partitions, consumer->options.topic);
    } else {
        mr_log(MR_LOG_INFO, "idle: waiting to join the group. It waits for a worker that vanished, for up to "
                            "session.timeout.ms, and for brokers that are down");
    }
}

/* With no subscription, librdkafka would learn the leaders only at its next scan, a second later. */
static void find_leaders(const mr_consumer *consumer) {
    rd_kafka_topic_t *topic = rd_kafka_topic_new(consumer->client, consumer->options.topic, NULL);
    const struct rd_kafka_metadata *metadata = NULL;
    if (topic && !rd_kafka_metadata(consumer->client, 0, topic, &metadata, READ_COMMITS_TIMEOUT_MS))
        rd_kafka_metadata_destroy(metadata);
    if (topic) rd_kafka_topic_destroy(topic);
}

static void start_reading(mr_consumer *consumer) {
    const char *topic = consumer->options.topic;
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    if (consumer->options.alone) {
        rd_kafka_topic_partition_list_add_range(list, topic, 0, consumer->options.n_partitions - 1);
        assign(consumer, list);
        find_leaders(consumer);
    } else {
        rd_kafka_topic_partition_list_add(list, topic, RD_KAFKA_PARTITION_UA);
        rd_kafka_resp_err_t code = rd_kafka_subscribe(consumer->client, list);
        if (code) mr_lanes_note_failure(&consumer->lanes, rd_kafka_error_new(code, NULL));
    }
    rd_kafka_topic_partition_list_destroy(list);
    consumer->has_started = true;
    consumer->idle_notice_ms = consumer->options.alone ? NEVER : mr_clock_ms() + IDLE_NOTICE_MS;
}

/* ---- The port ---- */

rd_kafka_topic_partition_list_t *mr_consumer_list(const mr_consumer *consumer, const mr_bookmark *bookmarks,
                                                  size_t count) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    for (size_t i = 0; i < count; i++) {
        rd_kafka_topic_partition_t *entry =
            rd_kafka_topic_partition_list_add(list, consumer->options.topic, bookmarks[i].partition);
        entry->offset = bookmarks[i].offset;
        entry->metadata = (void *)mr_str_copy(bookmarks[i].metadata).data; /* the list frees it */
        entry->metadata_size = bookmarks[i].metadata.size;
    }
    return list;
}

static bool read_commits(void *self, mr_bookmark *bookmarks, size_t count, mr_error *err) {
    mr_consumer *consumer = self;
    for (size_t i = 0; i < count; i++) mr_str_free(&bookmarks[i].metadata);
    rd_kafka_topic_partition_list_t *list = mr_consumer_list(consumer, bookmarks, count);
    rd_kafka_t *client = consumer->observer ? consumer->observer : consumer->client;
    rd_kafka_resp_err_t code = rd_kafka_committed(client, list, READ_COMMITS_TIMEOUT_MS);
    for (size_t i = 0; i < count && !code; i++) {
        const rd_kafka_topic_partition_t *entry =
            rd_kafka_topic_partition_list_find(list, consumer->options.topic, bookmarks[i].partition);
        code = entry->err; /* a partition that failed would otherwise look as if it had no commit */
        bookmarks[i].offset = entry->offset;
        bookmarks[i].metadata = mr_str_copy((mr_str){entry->metadata, entry->metadata_size});
    }
    rd_kafka_topic_partition_list_destroy(list);
    return !code || mr_fail(err, MR_UNAVAILABLE, "cannot read the group's commits for %s: %s",
                            consumer->options.topic, rd_kafka_err2str(code));
}

static bool announce_lanes(mr_consumer *consumer, const mr_group_listener *listener, mr_error *err) {
    mr_bookmark *bookmarks = NULL;
    size_t count = 0, capacity = 0;
    for (size_t i = 0; i < consumer->lanes.count; i++) {
        const mr_lane *waiting = &consumer->lanes.each[i];
        if (!waiting->queue || waiting->announced || rd_kafka_queue_length(waiting->queue) == 0) continue;
        bookmarks = mr_grow(bookmarks, &capacity, count + 1, sizeof *bookmarks);
        bookmarks[count++] = (mr_bookmark){.partition = (int32_t)i};
    }
    bool ok = true;
    if (count > 0 && !read_commits(consumer, bookmarks, count, err)) {
        mr_log(MR_LOG_WARNING, "%s; trying again", err->message);
    } else {
        for (size_t i = 0; ok && i < count; i++) {
            consumer->lanes.each[bookmarks[i].partition].announced = true;
            consumer->lanes.each[bookmarks[i].partition].next = bookmarks[i].offset;
            ok = listener->assigned(listener->context, &bookmarks[i], err);
        }
    }
    mr_bookmarks_free(bookmarks, count);
    return ok;
}

static void serve_group(mr_consumer *consumer, int timeout_ms) {
    for (rd_kafka_message_t *message; (message = rd_kafka_consumer_poll(consumer->client, timeout_ms));) {
        mr_lanes_report(&consumer->lanes, message); /* records never come this way */
        rd_kafka_message_destroy(message);
    }
}

static bool poll_group(void *self, const mr_group_listener *listener, mr_error *err) {
    mr_consumer *consumer = self;
    if (!consumer->has_started) start_reading(consumer);
    consumer->listener = listener;
    serve_group(consumer, 0);
    consumer->listener = NULL;
    if (consumer->observer) rd_kafka_poll(consumer->observer, 0); /* or its events would pile up */
    explain_idleness(consumer);
    if (consumer->lanes.failure.status == MR_OK) return announce_lanes(consumer, listener, err);
    *err = consumer->lanes.failure;
    return false;
}

static mr_take take(void *self, int32_t partition, mr_input *input) {
    mr_consumer *consumer = self;
    return mr_lanes_take(&consumer->lanes, partition, input);
}

static void seek(void *self, int32_t partition, int64_t offset) {
    mr_consumer *consumer = self;
    mr_lanes_seek(&consumer->lanes, partition, offset);
}

static int64_t end_offset(void *self, int32_t partition) {
    const mr_consumer *consumer = self;
    int64_t start = -1, end = -1;
    rd_kafka_get_watermark_offsets(consumer->client, consumer->options.topic, partition, &start, &end);
    return end;
}

mr_consumer_port mr_consumer_as_port(mr_consumer *consumer) {
    return (mr_consumer_port){poll_group, take, seek, read_commits, end_offset, consumer};
}

rd_kafka_consumer_group_metadata_t *mr_consumer_membership(mr_consumer *consumer, mr_error *err) {
    /* A member that was thrown out may have generation -1, which brokers do not check. The loss is flagged
     * in the same step, so it is looked for second. */
    rd_kafka_consumer_group_metadata_t *membership = rd_kafka_consumer_group_metadata(consumer->client);
    if (membership && !rd_kafka_assignment_lost(consumer->client)) return membership;
    if (membership) rd_kafka_consumer_group_metadata_destroy(membership);
    mr_error_set(err, MR_UNAVAILABLE, "this worker has lost its place in the group");
    return NULL;
}

/* ---- Creating and leaving ---- */

static void close_client(rd_kafka_t *client) {
    if (client) rd_kafka_destroy_flags(client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

mr_consumer *mr_consumer_create(rd_kafka_conf_t *conf, const mr_consumer_options *options, mr_error *err) {
    rd_kafka_t *observer =
        options->alone ? NULL : options->open(RD_KAFKA_CONSUMER, rd_kafka_conf_dup(conf), err);
    if (!options->alone && !observer) {
        rd_kafka_conf_destroy(conf);
        return NULL;
    }
    mr_consumer *consumer = mr_alloc(1, sizeof *consumer);
    *consumer = (mr_consumer){.observer = observer, .options = *options};
    rd_kafka_conf_set_opaque(conf, consumer);
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    consumer->client = options->open(RD_KAFKA_CONSUMER, conf, err);
    if (!consumer->client) {
        close_client(observer);
        free(consumer);
        return NULL;
    }
    consumer->lanes = (mr_lanes){.client = consumer->client,
                                 .topic = options->topic,
                                 .wake = options->wake,
                                 .wake_context = options->wake_context};
    rd_kafka_poll_set_consumer(consumer->client);
    consumer->group_queue = rd_kafka_queue_get_consumer(consumer->client);
    mr_lanes_watch(&consumer->lanes, consumer->group_queue);
    return consumer;
}

static bool has_member_id(rd_kafka_t *client) {
    char *id = rd_kafka_memberid(client);
    bool has_one = id && *id;
    rd_kafka_mem_free(client, id);
    return has_one;
}

/* A client that is closed with no partition does not tell the group, which waits a session for it.
 * Unsubscribing does tell it, once a rebalance that is under way has ended, and gives up the member's id. */
static bool unsubscribe(mr_consumer *consumer, int64_t deadline_ms) {
    if (rd_kafka_unsubscribe(consumer->client)) return true; /* after a fatal error, which is reported */
    while (has_member_id(consumer->client)) {
        if (mr_clock_ms() >= deadline_ms) return false;
        serve_group(consumer, CLOSE_POLL_MS);
    }
    return true;
}

/* rd_kafka_consumer_close can wait for ever: with brokers down, and before 2.4.0 after a lost partition. */
static bool leave_group(mr_consumer *consumer) {
    int64_t deadline_ms = mr_clock_ms() + CLOSE_TIMEOUT_MS;
    bool is_stuck = mr_lanes_count_open(&consumer->lanes) == 0 && !unsubscribe(consumer, deadline_ms);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(consumer->client);
    rd_kafka_error_t *error = rd_kafka_consumer_close_queue(consumer->client, queue);
    bool is_broken = error != NULL;
    rd_kafka_error_destroy(error);
    while (!is_broken && !rd_kafka_consumer_closed(consumer->client) && mr_clock_ms() < deadline_ms) {
        rd_kafka_queue_poll_callback(queue, CLOSE_POLL_MS);
    }
    rd_kafka_queue_destroy(queue);
    return !is_stuck && (is_broken || rd_kafka_consumer_closed(consumer->client));
}

void mr_consumer_destroy(mr_consumer *consumer) {
    if (!consumer) return;
    rd_kafka_queue_cb_event_enable(consumer->group_queue, NULL, NULL);
    rd_kafka_queue_destroy(consumer->group_queue);
    bool has_subscribed = consumer->has_started && !consumer->options.alone;
    bool has_left = !has_subscribed || leave_group(consumer);
    mr_lanes_free(&consumer->lanes);
    if (!has_left)
        mr_log(MR_LOG_WARNING, "could not leave the group: its partitions move once the session times out");
    /* Destroying the client would wait if it has not left, and before 2.3.0 can abort if it subscribed and
     * was never given an assignment. Then it stays until the process ends. */
    if (has_left && (consumer->has_joined || !has_subscribed)) close_client(consumer->client);
    close_client(consumer->observer);
    free(consumer);
}
