#include "worker/follower.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "worker/batches/record.h"

#define CATCH_UP_MS 3000 /* another process's open transaction can hold a reader back for much longer */
#define POLL_MS 50

struct mr_follower {
    mr_reader *reader;
    mr_cancellations *cancellations;
};

static bool read_orders(mr_follower *follower, int timeout_ms, bool *has_news, mr_error *err) {
    for (*has_news = false;; timeout_ms = 0) {
        const rd_kafka_message_t *record = NULL;
        if (!mr_reader_next(follower->reader, timeout_ms, &record, err)) return false;
        if (!record) return true;
        *has_news |= mr_cancellations_read(follower->cancellations, (mr_str){record->key, record->key_len},
                                           (mr_str){record->payload, record->len});
    }
}

mr_follower *mr_follower_create(const mr_cluster *cluster, mr_waker *waker, mr_error *err) {
    size_t count = (size_t)mr_cluster_partitions(cluster, MR_TOPIC_BATCHES);
    int64_t *offsets = mr_reader_only(MR_ORDERS_PARTITION, count);
    mr_follower *follower = mr_alloc(1, sizeof *follower);
    follower->cancellations = mr_cancellations_create();
    follower->reader = mr_cluster_reader(cluster, MR_TOPIC_BATCHES, offsets, count, waker, err);
    free(offsets);

    bool ok = follower->reader != NULL, has_news = false;
    int64_t deadline_ms = mr_clock_ms() + CATCH_UP_MS;
    while (ok && !mr_reader_has_caught_up(follower->reader) && mr_clock_ms() < deadline_ms) {
        ok = read_orders(follower, POLL_MS, &has_news, err);
    }
    if (ok) return follower;
    mr_follower_destroy(follower);
    return NULL;
}

void mr_follower_destroy(mr_follower *follower) {
    if (!follower) return;
    mr_reader_destroy(follower->reader);
    mr_cancellations_destroy(follower->cancellations);
    free(follower);
}

bool mr_follower_poll(mr_follower *follower, bool *has_news, mr_error *err) {
    return read_orders(follower, 0, has_news, err);
}

const mr_cancellations *mr_follower_cancellations(const mr_follower *follower) {
    return follower->cancellations;
}
