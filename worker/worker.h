/* The loop that answers jobs. One step is:
 *
 *     read orders -> poll the group -> collect what the engine finished -> admit jobs -> commit, if it is
 * time
 *
 *     intake --admit--> runner (the engine) ---collect--> outbox --commit--> Kafka
 *        '--------------------- a bad job -----------------^
 *
 * Each stage has a bound, and a full one stops the one before it, so a backlog stays in Kafka. The worker
 * has no thread, and does no I/O and reads no clock but through its ports. */
#pragma once

#include "schemas/codec.h"
#include "worker/outbox.h"
#include "worker/policy.h"
#include "worker/ports.h"
#include "worker/topics.h"

#define MR_DEFAULT_COMMIT_INTERVAL_MS 500
#define MR_DEFAULT_METRICS_INTERVAL_MS 10000

/* What a worker needs to find the jobs that crash it: see suspects.h. Zeroed, it accuses none. */
typedef struct {
    mr_flight *flight;
    const mr_suspect *suspects; /* from the flight of the process before this one */
    size_t n_suspects;
} mr_crash_record;

/* All that it points to outlives the worker. */
typedef struct {
    const char *name;   /* in metrics */
    const char *writer; /* a name that no other worker ever has: see batches/counter.h */
    const char *group;
    mr_topics topics;
    mr_codec *codec;
    mr_policy policy;
    mr_crash_record crashes;
    int commit_interval_ms; /* the longest that a result waits for company */
    int metrics_interval_ms;
    bool logs_metrics;
} mr_worker_options;

typedef struct mr_worker mr_worker;

mr_worker *mr_worker_create(const mr_worker_options *options, const mr_worker_ports *ports);
/* Drops all that is not committed. No tag that the engine still holds may be polled afterwards. */
void mr_worker_destroy(mr_worker *worker);

/* The next step is due in *wait_ms, or when a port or the codec has news. A failure is final:
 * outages are waited out, and logged. */
bool mr_worker_step(mr_worker *worker, int *wait_ms, mr_error *err);

/* Takes no more jobs, and gives those that are running `finish_ms` to end. It has stopped once further steps
 * have committed all that was finished by then. */
void mr_worker_stop(mr_worker *worker, int finish_ms);
bool mr_worker_has_stopped(const mr_worker *worker);

typedef struct {
    int64_t taken_jobs, taken_bytes; /* read from the topic; the bytes of their values */
    mr_outbox_totals committed;
} mr_worker_totals;

mr_worker_totals mr_worker_get_totals(const mr_worker *worker);
