/* A worker joined to real parts: a cluster's clients, the engine and the clock. */
#pragma once

#include <signal.h>

#include "engine/engine.h"
#include "worker/cluster.h"
#include "worker/worker.h"

/* Zero or NULL picks the default. */
typedef struct {
    const char *instance_id; /* default: the host's name and a random part */
    mr_format format;
    int commit_interval_ms, metrics_interval_ms;
    bool logs_metrics;
} mr_service_options;

typedef struct mr_service mr_service;

/* Finds or creates the topics that a worker uses. It can come before a model is loaded. */
bool mr_service_open_topics(mr_cluster *cluster, mr_error *err);

/* Joins the group. The cluster, the engine and the waker outlive the service. */
mr_service *mr_service_create(const mr_service_options *options, mr_cluster *cluster, mr_engine *engine,
                              mr_waker *waker, mr_error *err);
/* Leaves the group. The engine is then good only for destroying. */
void mr_service_destroy(mr_service *service);

/* For a caller with a loop of its own, which waits on the waker between steps. */
mr_worker *mr_service_worker(mr_service *service);

/* Works until *stop is set and the waker woken, and then commits what is finished. */
bool mr_service_run(mr_service *service, const volatile sig_atomic_t *stop, mr_error *err);
