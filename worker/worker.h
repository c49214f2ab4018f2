/* The loop that answers jobs. One step is:
 *
 *     poll the group -> collect what the engine finished -> admit more jobs -> commit, if it is time
 *
 *     intake --admit--> running (the engine) --collect--> outbox --commit--> Kafka
 *        '--------------------- a bad job -----------------^
 *
 * Each stage has a bound, and a full one stops the one before it, so a backlog stays in Kafka. The worker
 * has no thread, and does no I/O and reads no clock but through its ports. */
#pragma once

#include "schemas/codec.h"
#include "worker/outbox.h"
#include "worker/ports.h"
#include "worker/topics.h"

#define MR_DEFAULT_COMMIT_INTERVAL_MS 500
#define MR_DEFAULT_METRICS_INTERVAL_MS 10000

/* Its strings outlive the worker. */
typedef struct {
    const char *name; /* in metrics */
    mr_topics topics;
    mr_format format;
    int commit_interval_ms; /* the longest that a result waits for company */
    int metrics_interval_ms;
    bool logs_metrics;
} mr_worker_options;

typedef struct mr_worker mr_worker;

mr_worker *mr_worker_create(const mr_worker_options *options, const mr_worker_ports *ports, mr_error *err);
/* Drops all that is not committed. No tag that the engine still holds may be polled afterwards. */
void mr_worker_destroy(mr_worker *worker);

/* The next step is due in *wait_ms, or when the consumer or the engine has news. A failure is final:
 * outages are waited out, and logged. */
bool mr_worker_step(mr_worker *worker, int *wait_ms, mr_error *err);

/* Takes no more jobs. It has stopped once further steps have committed all that was finished. */
void mr_worker_stop(mr_worker *worker);
bool mr_worker_has_stopped(const mr_worker *worker);

typedef struct {
    int64_t taken_jobs, taken_bytes; /* read from the topic; the bytes of their values */
    mr_outbox_totals committed;
} mr_worker_totals;

mr_worker_totals mr_worker_get_totals(const mr_worker *worker);
