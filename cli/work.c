#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "cli/engine_flags.h"
#include "cli/policy_flags.h"
#include "cli/queue_commands.h"
#include "cli/queue_flags.h"
#include "cli/restart.h"
#include "cli/stop.h"
#include "worker/name.h"
#include "worker/service.h"

#define DEFAULT_DRAIN_TIMEOUT_S                                                                              \
    100                  /* a spot machine gets two minutes' notice, which takes a while to arrive */
#define CLOSING_MS 10000 /* of that time, for the last commit and for leaving the group */

typedef struct {
    const char *job_schema;
    int drain_timeout_s;
    mr_policy_flags policy;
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
    {"drain-timeout", NULL, MR_FLAG_INT, AT(drain_timeout_s), "SECONDS",
     "from SIGTERM to exit, at most; running jobs may finish meanwhile (default: 100)", 1, 86400},
    {"job-schema", NULL, MR_FLAG_TEXT, AT(job_schema), "FILE",
     "the .avsc that jobs were written with, as bare Avro such as Spark's to_avro makes", 0, 0},
    {"commit-interval", NULL, MR_FLAG_INT, AT(service.commit_interval_ms), "MS",
     "the longest that a result waits to share a transaction (default: 500)", 1, 3600000},
    {"metrics-interval", NULL, MR_FLAG_INT, AT(service.metrics_interval_ms), "MS",
     "between the worker's metrics, while it is busy (default: 10000)", 100, 3600000},
    {0},
};

/* A machine or a model that crashes on any job would have every job condemned in turn. It crashes on this one
 * first, with no job of the queue's in hand, and that ends the process. */
static void compute_trial_job(mr_engine *engine) {
    mr_request request = mr_request_default();
    request.prompt = mr_str_copy(MR_STR("a trial after a crash"));
    request.max_tokens = 2;
    void *tag = NULL;
    mr_completion completion;
    mr_engine_submit(engine, &request, engine);
    if (mr_engine_poll(engine, -1, &tag, &completion)) mr_completion_free(&completion);
}

static bool serve(work_flags *flags, mr_cluster *cluster, mr_engine *engine, mr_error *err) {
    mr_crash_record *crashes = &flags->service.crashes;
    if (crashes->n_suspects > 0) compute_trial_job(engine);
    crashes->flight = mr_restart_arm(flags->service.instance_id, mr_engine_capacity(engine) + 1, err);
    mr_waker *waker = crashes->flight ? mr_waker_create(err) : NULL;
    mr_service *service = waker ? mr_service_create(&flags->service, cluster, engine, waker, err) : NULL;
    bool ok = service != NULL;
    if (ok) {
        const atomic_bool *stop = mr_stop_allow_drain(waker, flags->drain_timeout_s);
        mr_log(MR_LOG_INFO, "working on %s in the group %s, with %d threads and %s kernels",
               mr_cluster_topics(cluster).name[MR_TOPIC_JOBS], mr_cluster_group(cluster),
               mr_engine_threads(engine), mr_engine_kernels(engine));
        int drain_ms = 1000 * flags->drain_timeout_s;
        ok = mr_service_run(service, stop, drain_ms - MR_MIN(CLOSING_MS, drain_ms / 2), err);
        if (!ok) mr_log(MR_LOG_WARNING, "the worker cannot go on, and leaves its partitions to the group");
        mr_outbox_totals totals = mr_worker_get_totals(mr_service_worker(service)).committed;
        mr_log(MR_LOG_INFO, "answered %" PRId64 " jobs, of which %" PRId64 " failed", totals.jobs,
               totals.failed_jobs);
    }
    mr_restart_disarm();
    mr_stop_settle(ok ? MR_EXIT_OK : MR_EXIT_FAILED);
    mr_service_destroy(service);
    mr_waker_destroy(waker);
    return ok;
}

/* Brokers and the registry come first: a mistake there should not cost a model's download. */
static bool connect_and_serve(work_flags *flags, mr_error *err) {
    mr_cluster *cluster = mr_cli_create_cluster(&flags->queue, err);
    if (cluster && mr_service_open_topics(cluster, err)) {
        flags->service.codec =
            mr_cluster_worker_codec(cluster, (mr_format)flags->queue.format, flags->job_schema, err);
    }
    mr_engine *engine =
        flags->service.codec ? mr_cli_create_engine(&flags->model, &flags->engine, err) : NULL;
    bool ok = engine && serve(flags, cluster, engine, err);
    mr_engine_destroy(engine);
    mr_codec_destroy(flags->service.codec);
    mr_cluster_destroy(cluster);
    return ok;
}

static bool work(work_flags *flags, const mr_crash *crash, mr_error *err) {
    mr_service_options *options = &flags->service;
    if (options->instance_id && !mr_name_check(options->instance_id, "an instance id", err)) return false;
    if (!mr_model_flags_given(&flags->model))
        return mr_fail(err, MR_BAD_USAGE, "a worker needs a model: give -m");
    if (crash->signal) {
        mr_log(MR_LOG_ERROR,
               "the worker crashed (%s) with %zu jobs in hand: it starts again, and each will run alone",
               strsignal(crash->signal), crash->n_suspects);
        options->instance_id = crash->instance_id; /* which ends the transaction that the crash left open */
    }
    char *name = options->instance_id ? mr_strdup(options->instance_id) : mr_service_new_name();
    options->instance_id = name;
    options->crashes = (mr_crash_record){.suspects = crash->suspects, .n_suspects = crash->n_suspects};
    options->policy = mr_policy_flags_resolve(&flags->policy, &flags->model);
    options->logs_metrics = true;
    bool ok = connect_and_serve(flags, err);
    free(name);
    return ok;
}

static int run(int argc, char **argv) {
    work_flags flags = {.drain_timeout_s = DEFAULT_DRAIN_TIMEOUT_S};
    mr_stop_install();
    mr_crash crash = mr_restart_begin(argc, argv);
    mr_flag_group groups[] = {{"Worker", own_flags, &flags},       mr_policy_flag_group(&flags.policy),
                              mr_model_flag_group(&flags.model),   mr_engine_flag_group(&flags.engine),
                              mr_rpc_flag_group(&flags.model.rpc), mr_cluster_flag_group(&flags.queue),
                              mr_writing_flag_group(&flags.queue)};
    int status = MR_EXIT_OK;
    mr_error err;
    if (mr_flags_parse(&mr_command_work, argc, argv, groups, MR_COUNT(groups), NULL, &status)) {
        status = work(&flags, &crash, &err) ? MR_EXIT_OK : mr_cli_report(&err);
    }
    mr_queue_flags_free(&flags.queue);
    mr_policy_flags_free(&flags.policy);
    free(crash.suspects);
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
