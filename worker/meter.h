/* What a worker says of itself: a metric for each interval in which it was busy, and its presence in the
 * batches topic, busy or idle. Each gets one try, since a second might write it twice. */
#pragma once

#include "schemas/metric.h"
#include "worker/notes.h"
#include "worker/worker.h"

/* The counters at the start of the interval. */
typedef struct {
    const mr_worker_options *options;
    const mr_worker_ports *ports;
    int64_t start_ms;
    int64_t jobs;
    mr_engine_stats engine;
    mr_stage_load loads[MR_MAX_STAGES];
    mr_stage_metric stages[MR_MAX_STAGES]; /* of the interval before */
    int64_t presence_due_ms;
    size_t partitions; /* in the last presence */
    bool is_present;
} mr_meter;

typedef struct {
    int64_t finished_jobs; /* since the worker began */
    size_t running_jobs, partitions;
} mr_load;

/* Both outlive the meter. */
mr_meter mr_meter_start(const mr_worker_options *options, const mr_worker_ports *ports);

/* Adds the notes that are due, if any. */
void mr_meter_read(mr_meter *meter, mr_load load, mr_notes *notes);
/* Adds the last ones, as the worker leaves. */
void mr_meter_close(mr_meter *meter, mr_load load, mr_notes *notes);
