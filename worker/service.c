#include "worker/service.h"

#include <limits.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "worker/name.h"

#define STOP_TIMEOUT_MS 15000 /* for the last commit; Kubernetes kills a process 30 s after SIGTERM */

struct mr_service {
    char *name;
    mr_engine *engine;
    mr_waker *waker;
    mr_consumer *consumer;
    mr_producer *producer;
    mr_worker *worker;
};

/* ---- Ports ---- */

static bool prepare(void *self, mr_error *err) {
    const mr_service *service = self;
    return mr_producer_prepare(service->producer, err);
}

static bool commit(void *self, mr_record *records, size_t n_records, const mr_bookmark *bookmarks,
                   size_t n_bookmarks, mr_error *err) {
    const mr_service *service = self;
    rd_kafka_consumer_group_metadata_t *membership = mr_consumer_membership(service->consumer, err);
    if (!membership) return false;
    rd_kafka_topic_partition_list_t *offsets = mr_consumer_list(service->consumer, bookmarks, n_bookmarks);
    bool ok = mr_producer_commit(service->producer,
                                 &(mr_transaction){records, n_records, offsets, membership}, err);
    rd_kafka_topic_partition_list_destroy(offsets);
    rd_kafka_consumer_group_metadata_destroy(membership);
    return ok;
}

static void submit(void *engine, mr_request *request, void *tag) {
    mr_engine_submit(engine, request, tag);
}

static void cancel(void *engine, const void *tag) {
    mr_engine_cancel(engine, tag);
}

static bool poll_engine(void *engine, void **tag, mr_completion *completion) {
    return mr_engine_poll(engine, 0, tag, completion);
}

static mr_engine_stats get_stats(void *engine) {
    return mr_engine_get_stats(engine);
}

static mr_worker_ports make_ports(mr_service *service) {
    mr_engine *engine = service->engine;
    return (mr_worker_ports){
        .consumer = mr_consumer_as_port(service->consumer),
        .producer = {prepare, commit, mr_producer_max_record_bytes(service->producer), service},
        .engine = {submit, cancel, poll_engine, get_stats, mr_engine_capacity(engine),
                   mr_engine_fingerprint(engine), mr_engine_kernels(engine), mr_engine_threads(engine),
                   engine},
        .clock = {mr_clock_ms, mr_clock_unix_ms},
    };
}

/* ---- The service ---- */

bool mr_service_open_topics(mr_cluster *cluster, mr_error *err) {
    return mr_cluster_open(cluster, MR_TOPIC_JOBS, true, err) &&
           mr_cluster_open(cluster, MR_TOPIC_RESULTS, true, err) &&
           mr_cluster_open(cluster, MR_TOPIC_DEAD_LETTERS, true, err) &&
           mr_cluster_open(cluster, MR_TOPIC_METRICS, true, err);
}

static char *name_instance(const char *given) {
    if (given) return mr_strdup(given);
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    return mr_name_unique(host);
}

static bool start(mr_service *service, const mr_service_options *options, mr_cluster *cluster,
                  mr_error *err) {
    if (!mr_service_open_topics(cluster, err)) return false;
    char *transactional_id = mr_sprintf("%s/worker/%s", mr_cluster_group(cluster), service->name);
    service->producer = mr_cluster_producer(cluster, transactional_id, err);
    free(transactional_id);
    if (!service->producer) return false;
    service->consumer = mr_cluster_consumer(cluster, service->waker, err);
    if (!service->consumer) return false;
    /* A predecessor with this id may have left a transaction open, and no job arrives until that ends. */
    if (!mr_producer_prepare(service->producer, err) && err->status != MR_UNAVAILABLE) return false;

    mr_worker_options settings = {
        .name = service->name,
        .topics = mr_cluster_topics(cluster),
        .format = options->format,
        .commit_interval_ms =
            options->commit_interval_ms ? options->commit_interval_ms : MR_DEFAULT_COMMIT_INTERVAL_MS,
        .metrics_interval_ms =
            options->metrics_interval_ms ? options->metrics_interval_ms : MR_DEFAULT_METRICS_INTERVAL_MS,
        .logs_metrics = options->logs_metrics,
    };
    mr_worker_ports ports = make_ports(service);
    service->worker = mr_worker_create(&settings, &ports, err);
    return service->worker != NULL;
}

mr_service *mr_service_create(const mr_service_options *options, mr_cluster *cluster, mr_engine *engine,
                              mr_waker *waker, mr_error *err) {
    mr_service *service = mr_alloc(1, sizeof *service);
    *service = (mr_service){.name = name_instance(options->instance_id), .engine = engine, .waker = waker};
    mr_engine_set_hooks(engine, (mr_engine_hooks){.on_completion = mr_waker_wake, .context = waker});
    if (start(service, options, cluster, err)) return service;
    mr_service_destroy(service);
    return NULL;
}

void mr_service_destroy(mr_service *service) {
    if (!service) return;
    mr_engine_set_hooks(service->engine, (mr_engine_hooks){0});
    mr_worker_destroy(service->worker);
    mr_consumer_destroy(service->consumer);
    mr_producer_destroy(service->producer);
    free(service->name);
    free(service);
}

mr_worker *mr_service_worker(mr_service *service) {
    return service->worker;
}

static bool step_and_wait(mr_service *service, mr_error *err) {
    int wait_ms = 0;
    if (!mr_worker_step(service->worker, &wait_ms, err)) return false;
    if (wait_ms > 0 && !mr_worker_has_stopped(service->worker)) mr_waker_wait(service->waker, -1, wait_ms);
    return true;
}

bool mr_service_run(mr_service *service, const volatile sig_atomic_t *stop, mr_error *err) {
    while (!*stop) {
        if (!step_and_wait(service, err)) return false;
    }
    mr_log(MR_LOG_INFO, "stopping: committing what is finished");
    mr_worker_stop(service->worker);
    int64_t deadline_ms = mr_clock_ms() + STOP_TIMEOUT_MS;
    while (!mr_worker_has_stopped(service->worker)) {
        if (mr_clock_ms() >= deadline_ms) {
            return mr_fail(err, MR_UNAVAILABLE,
                           "stopped without its last commit: the next worker will answer those jobs");
        }
        if (!step_and_wait(service, err)) return false;
    }
    return true;
}
