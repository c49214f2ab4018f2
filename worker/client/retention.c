#include "worker/client/retention.h"

#include <inttypes.h>

#include "base/log.h"
#include "worker/admin.h"

#define MS_PER_HOUR 3600000
#define SHORT_RETENTION_MS (7LL * 24 * MS_PER_HOUR) /* below Kafka's own default */

void mr_retention_warn(const mr_cluster *cluster, mr_topic topic) {
    const char *name = mr_cluster_topics(cluster).name[topic];
    mr_topic_limits kept;
    mr_error err;
    if (!mr_admin_topic_limits(mr_cluster_admin(cluster), name, mr_cluster_timeout_ms(cluster), &kept,
                               &err)) {
        mr_log(MR_LOG_DEBUG, "%s", err.message);
        return;
    }
    if (topic == MR_TOPIC_BATCHES) {
        if (kept.compacts && kept.retention_ms < 0 && kept.retention_bytes < 0) return;
        mr_log(MR_LOG_WARNING, "%s %s: set its cleanup.policy to compact", name,
               kept.retention_ms < 0 && kept.retention_bytes < 0
                   ? "is not compacted, so `status` will get slower and slower"
                   : "deletes old records, and will forget batches and their totals");
        return;
    }
    const char *loss = topic == MR_TOPIC_JOBS ? "jobs that wait longer are never answered"
                                              : "results that are not read by then are lost";
    if (kept.retention_ms >= 0 && kept.retention_ms < SHORT_RETENTION_MS) {
        mr_log(MR_LOG_WARNING, "%s keeps records for only %.3g hours, and %s: raise its retention.ms", name,
               (double)kept.retention_ms / MS_PER_HOUR, loss);
    }
    if (kept.retention_bytes >= 0) {
        mr_log(MR_LOG_WARNING,
               "%s keeps only %" PRId64
               " bytes in each partition, and deletes the oldest whether they were read or "
               "not: set its retention.bytes to -1",
               name, kept.retention_bytes);
    }
}
