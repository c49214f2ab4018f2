#include <inttypes.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/log.h"
#include "cli/engine_flags.h"
#include "cli/queue_commands.h"
#include "cli/queue_flags.h"
#include "worker/name.h"
#include "worker/service.h"

typedef struct {
    mr_model_flags model;
    mr_engine_options engine;
    mr_queue_flags queue;
    mr_service_options service;
} work_flags;

#define AT(field) offsetof(work_flags, field)

static const mr_flag own_flags[] = {
    {"group", NULL, MR_FLAG_TEXT, AT(queue.cluster.group), "NAME",
     "the consumer group that shares the jobs (default: the topic prefix)", 0, 0},
    {"instance-id", NULL, MR_FLAG_TEXT, AT(service.instance_id), "NAME",
     "a name that is this worker's alone and outlasts a restart, which then ends a crashed run's "
     "transaction at once (default: a new one each run)",
     0, 0},
    {"commit-interval", NULL, MR_FLAG_INT, AT(service.commit_interval_ms), "MS",
     "the longest that a result waits to share a transaction (default: 500)", 1, 3600000},
    {"metrics-interval", NULL, MR_FLAG_INT, AT(service.metrics_interval_ms), "MS",
     "between the worker's metrics, while it is busy (default: 10000)", 100, 3600000},
    {0},
};

static volatile sig_atomic_t is_stopping;
static mr_waker *volatile signal_waker;

static void on_signal(int number) {
    (void)number;
    is_stopping = 1;
    mr_waker_wake(signal_waker); // NOLINT(bugprone-signal-handler,cert-sig30-c): it only calls write
}

/* A second signal of the same kind ends the process at once, which loses nothing either. */
static void handle_signals(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
}

static bool serve(const work_flags *flags, mr_cluster *cluster, mr_engine *engine, mr_error *err) {
    mr_waker *waker = signal_waker = mr_waker_create(err);
    if (!waker) return false;
    handle_signals(on_signal);
    mr_service *service = mr_service_create(&flags->service, cluster, engine, waker, err);
    if (service) {
        mr_log(MR_LOG_INFO, "working on %s in the group %s, with %d threads and %s kernels",
               mr_cluster_topics(cluster).name[MR_TOPIC_JOBS], mr_cluster_group(cluster),
               mr_engine_threads(engine), mr_engine_kernels(engine));
    }
    bool ok = service && mr_service_run(service, &is_stopping, err);
    if (ok) {
        mr_outbox_totals totals = mr_worker_get_totals(mr_service_worker(service)).committed;
        mr_log(MR_LOG_INFO, "answered %" PRId64 " jobs, of which %" PRId64 " failed", totals.jobs,
               totals.failed_jobs);
    }
    mr_service_destroy(service);
    handle_signals(SIG_DFL);
    mr_waker_destroy(waker);
    return ok;
}

static bool work(work_flags *flags, mr_error *err) {
    const char *instance_id = flags->service.instance_id;
    if (instance_id && !mr_name_check(instance_id, "an instance id", err)) return false;
    if (!mr_model_flags_given(&flags->model))
        return mr_fail(err, MR_BAD_USAGE, "a worker needs a model: give -m");
    flags->service.format = (mr_format)flags->queue.format;
    flags->service.logs_metrics = true;

    /* Brokers come first: a mistake there should not cost a model's download. */
    mr_cluster *cluster = mr_cli_create_cluster(&flags->queue, err);
    bool ok = cluster && mr_service_open_topics(cluster, err);
    mr_engine *engine = ok ? mr_cli_create_engine(&flags->model, &flags->engine, err) : NULL;
    ok = engine && serve(flags, cluster, engine, err);
    mr_engine_destroy(engine);
    mr_cluster_destroy(cluster);
    return ok;
}

static int run(int argc, char **argv) {
    work_flags flags = {0};
    mr_flag_group groups[] = {{"Worker", own_flags, &flags},
                              mr_model_flag_group(&flags.model),
                              mr_engine_flag_group(&flags.engine),
                              mr_cluster_flag_group(&flags.queue),
                              mr_writing_flag_group(&flags.queue)};
    int status = MR_EXIT_OK;
    mr_error err;
    if (mr_flags_parse(&mr_command_work, argc, argv, groups, MR_COUNT(groups), NULL, &status)) {
        status = work(&flags, &err) ? MR_EXIT_OK : mr_cli_report(&err);
    }
    mr_queue_flags_free(&flags.queue);
    return status;
}

const mr_command mr_command_work = {
    .name = "work",
    .summary = "answer jobs from Kafka until stopped",
    .arguments = "-m MODEL --brokers HOST:PORT",
    .examples = "millrace work -m HuggingFaceTB/SmolLM2-135M-Instruct --brokers localhost:9092\n"
                "millrace work -m model.gguf -F cluster.conf --topic-prefix reviews --format json\n",
    .run = run,
};
