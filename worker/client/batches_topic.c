#include "worker/client/batches_topic.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "worker/batches/record.h"

#define POLL_MS 100
#define HINT_AFTER_MS 5000
#define MAX_RECORDS_PER_FOLLOW 4096 /* a large fleet never stops writing */
#define MIN_RETRY_MS 100
#define FIRST_SPREAD_MS 400
#define MAX_DOUBLINGS 5

bool mr_batches_follow(mr_reader *reader, int timeout_ms, mr_batches_visitor visitor, mr_error *err) {
    for (int count = 0; count < MAX_RECORDS_PER_FOLLOW; count++) {
        const rd_kafka_message_t *record = NULL;
        if (!mr_reader_next(reader, count ? 0 : timeout_ms, &record, err)) return false;
        if (!record) break;
        mr_str key = {record->key, record->key_len};
        if (key.data && !visitor.visit(visitor.context, key, (mr_str){record->payload, record->len}, err)) {
            return mr_fail_in(err, "%s, key %.*s", rd_kafka_topic_name(record->rkt),
                              (int)MR_MIN(key.size, MR_MAX_ERROR_BYTES / 2), key.data);
        }
    }
    return true;
}

/* A partition's new leader may at first serve less than was committed. It refuses to say where the partition
 * ends until it has caught up. */
static bool wait_for_leaders(mr_cluster *cluster, mr_error *err) {
    int64_t *ends = mr_cluster_end_offsets(cluster, MR_TOPIC_BATCHES, err);
    bool ok = ends != NULL;
    free(ends);
    return ok;
}

mr_reader *mr_batches_open(mr_cluster *cluster, mr_batches_part part, mr_batches_visitor visitor,
                           mr_error *err) {
    if (!mr_cluster_open(cluster, MR_TOPIC_BATCHES, false, err) || !wait_for_leaders(cluster, err))
        return NULL;
    size_t count = part == MR_BATCHES_ALL ? 0 : (size_t)mr_cluster_partitions(cluster, MR_TOPIC_BATCHES);
    int64_t *offsets = mr_reader_only(MR_ORDERS_PARTITION, count);
    mr_reader *reader = mr_cluster_reader(cluster, MR_TOPIC_BATCHES, offsets, count, NULL, err);
    free(offsets);

    bool ok = reader != NULL;
    for (int64_t hint_at_ms = mr_clock_ms() + HINT_AFTER_MS; ok && !mr_reader_has_caught_up(reader);) {
        ok = mr_batches_follow(reader, POLL_MS, visitor, err);
        if (mr_clock_ms() < hint_at_ms) continue;
        mr_log(MR_LOG_INFO,
               "still reading %s: it is long, or a dead process's transaction has yet to time out",
               mr_cluster_topics(cluster).name[MR_TOPIC_BATCHES]);
        hint_at_ms = INT64_MAX;
    }
    if (ok) return reader;
    mr_reader_destroy(reader);
    return NULL;
}

bool mr_batches_read(mr_cluster *cluster, mr_batches_part part, mr_batches_visitor visitor, mr_error *err) {
    mr_reader *reader = mr_batches_open(cluster, part, visitor, err);
    bool ok = reader != NULL;
    mr_reader_destroy(reader);
    return ok;
}

mr_producer *mr_batches_producer(const mr_cluster *cluster, const char *batch, mr_error *err) {
    char *id = mr_sprintf("%s/batch/%s", mr_cluster_topics(cluster).name[MR_TOPIC_BATCHES], batch);
    mr_producer *producer = mr_cluster_producer(cluster, id, err);
    free(id);
    return producer;
}

mr_record mr_batches_order(const mr_cluster *cluster, const mr_buf *key, const mr_buf *value) {
    return (mr_record){.topic = mr_cluster_topics(cluster).name[MR_TOPIC_BATCHES],
                       .partition = MR_ORDERS_PARTITION,
                       .key = mr_buf_str(key),
                       .value = mr_buf_str(value)};
}

bool mr_batches_should_retry(const mr_error *err, int *failures) {
    if (err->status != MR_UNAVAILABLE) return false;
    mr_log(MR_LOG_WARNING, "%s; trying again", err->message);
    int spread_ms = FIRST_SPREAD_MS << *failures;
    *failures = MR_MIN(*failures + 1, MAX_DOUBLINGS);
    mr_sleep_ms(MIN_RETRY_MS + (int)(mr_hash_mix(0, (uint64_t)mr_clock_ns()) % (uint64_t)spread_ms));
    return true;
}
