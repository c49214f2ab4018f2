/* Turns the engine's counters into a worker's metric for each interval. */
#pragma once

#include "schemas/metric.h"
#include "worker/ports.h"

/* The counters at the start of the interval. */
typedef struct {
    int64_t start_ms;
    int64_t jobs;
    mr_engine_stats engine;
} mr_meter;

mr_meter mr_meter_start(const mr_worker_ports *ports, int64_t jobs);

/* Ends the interval, and starts the next. `jobs` counts all that the worker has finished. False if nothing
 * happened in it. The caller fills in metric->worker. */
bool mr_meter_read(mr_meter *meter, const mr_worker_ports *ports, int64_t jobs, mr_worker_metric *metric);
