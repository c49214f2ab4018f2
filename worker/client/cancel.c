#include "worker/client/cancel.h"

#include "base/clock.h"
#include "worker/batches/cancellations.h"
#include "worker/client/batches_topic.h"
#include "worker/client/standing.h"
#include "worker/name.h"

static bool write_cancellation(const mr_cluster *cluster, mr_producer *producer, const char *batch,
                               mr_error *err) {
    mr_buf key = {0}, value = {0};
    mr_buf_printf(&key, MR_CANCEL_PREFIX "%s", batch);
    mr_cancellation_encode(batch, mr_clock_unix_ms(), &value);
    mr_record record = mr_batches_order(cluster, &key, &value);
    bool ok = mr_producer_commit(producer, &(mr_transaction){.records = &record, .n_records = 1}, err);
    mr_buf_free(&key);
    mr_buf_free(&value);
    return ok;
}

/* It reads nothing in its turn, which is then too short for a busy `submit` to take back. A second record
 * under the key does no harm. */
static bool insist(const mr_cluster *cluster, const char *batch, mr_error *err) {
    mr_producer *producer = mr_batches_producer(cluster, batch, err);
    bool ok = producer != NULL;
    int failures = 0;
    while (ok && !(mr_producer_prepare(producer, err) && write_cancellation(cluster, producer, batch, err))) {
        ok = mr_batches_should_retry(err, &failures);
    }
    mr_producer_destroy(producer);
    return ok;
}

bool mr_cancel(mr_cluster *cluster, const char *batch, mr_error *err) {
    mr_standing *standing = mr_standing_create(batch, 0);
    bool ok =
        mr_name_check(batch, "a batch's name", err) &&
        mr_batches_read(cluster, MR_BATCHES_ORDERS, (mr_batches_visitor){mr_standing_visit, standing}, err) &&
        mr_standing_check_exists(standing, mr_cluster_topics(cluster).name[MR_TOPIC_BATCHES], err) &&
        (mr_standing_is_cancelled(standing) || insist(cluster, batch, err));
    mr_standing_destroy(standing);
    return ok;
}
