/* What a worker says of itself, under the key "worker/<group>/<worker>", for `millrace status`. It writes one
 * at every interval, busy or idle, and a tombstone as it leaves. One that died is known by its silence. */
#pragma once

#include "base/buf.h"
#include "schemas/metric.h"

#define MR_PRESENCE_PREFIX "worker/"

/* Borrows all that it points to. */
typedef struct {
    const char *group;
    const mr_worker_metric *metric; /* of the interval that has just ended, with its worker */
    int64_t next_within_ms;         /* when to expect the next record */
    int partitions;                 /* that it owns */
    int64_t running_jobs;
} mr_presence;

void mr_presence_key(const char *group, const char *worker, mr_buf *out);
void mr_presence_encode(const mr_presence *presence, mr_buf *out);
