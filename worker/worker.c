#include "worker/worker.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "worker/meter.h"

#define MAX_WAIT_MS 1000        /* the group must be polled, news or none */
#define MAX_TAKES_PER_STEP 1024 /* so that skipping a long run of finished jobs starves nothing */
#define FIRST_RETRY_MS 20
#define LAST_RETRY_MS 1000
#define COMPLAINT_INTERVAL_MS 10000
#define NEVER INT64_MAX

typedef enum { WORKING, STOPPING, STOPPED_COLLECTING } worker_phase;

struct mr_worker {
    mr_worker_options options;
    mr_worker_ports ports;
    mr_answer_style style;
    mr_intake *intake;
    mr_outbox *outbox;
    worker_phase phase;
    mr_error failure;

    mr_answer_list running; /* those of lost partitions too, until the engine hands them back */
    size_t n_running, running_bytes;
    bool has_more_to_take;
    int64_t taken_jobs, taken_bytes, finished_jobs;

    mr_meter meter;
    mr_buf metric; /* for the next transaction */

    int64_t waiting_since_ms; /* when there was first something to commit */
    int64_t retry_at_ms, next_complaint_ms;
    int retry_ms; /* 0 unless the last commit failed */
    bool has_complained;
};

static int64_t now_ms(const mr_worker *worker) {
    return worker->ports.clock.now_ms();
}

mr_worker *mr_worker_create(const mr_worker_options *options, const mr_worker_ports *ports, mr_error *err) {
    mr_codec *codec = mr_codec_create(options->format, err);
    if (!codec) return NULL;
    mr_worker *worker = mr_alloc(1, sizeof *worker);
    worker->options = *options;
    worker->ports = *ports;
    worker->style = (mr_answer_style){codec, options->topics, options->name, ports->engine.fingerprint,
                                      ports->producer.max_record_bytes};
    worker->intake = mr_intake_create(ports->consumer, options->topics.name[MR_TOPIC_JOBS]);
    worker->outbox = mr_outbox_create(&worker->ports, &worker->style, worker->intake);
    TAILQ_INIT(&worker->running);
    worker->meter = mr_meter_start(ports, 0);
    worker->waiting_since_ms = NEVER;
    return worker;
}

void mr_worker_destroy(mr_worker *worker) {
    if (!worker) return;
    for (mr_answer *answer = TAILQ_FIRST(&worker->running), *next = NULL; answer; answer = next) {
        next = TAILQ_NEXT(answer, link);
        mr_answer_destroy(answer);
    }
    mr_outbox_destroy(worker->outbox);
    mr_intake_destroy(worker->intake);
    mr_codec_destroy(worker->style.codec);
    mr_buf_free(&worker->metric);
    free(worker);
}

static bool has_failed(const mr_worker *worker) {
    return worker->failure.status != MR_OK;
}

/* ---- Jobs ---- */

static size_t running_size(const mr_answer *answer) {
    const mr_input *input = &answer->input;
    return mr_record_size(&(mr_record){.key = input->key, .value = input->value, .headers = input->headers});
}

static void finish(mr_worker *worker, mr_answer *answer) {
    mr_answer_write(&worker->style, answer, worker->ports.clock.unix_ms());
    mr_outbox_add(worker->outbox, answer);
    worker->finished_jobs++;
}

static void collect(mr_worker *worker) {
    const mr_engine_port *engine = &worker->ports.engine;
    while (worker->phase != STOPPED_COLLECTING && !mr_outbox_is_full(worker->outbox)) {
        void *tag = NULL;
        mr_completion completion;
        if (!engine->poll(engine->self, &tag, &completion)) {
            if (worker->phase == STOPPING) worker->phase = STOPPED_COLLECTING;
            return;
        }
        mr_answer *answer = tag;
        answer->completion = completion;
        TAILQ_REMOVE(&worker->running, answer, link);
        worker->n_running--;
        worker->running_bytes -= running_size(answer);

        /* Trouble with the machine is no fault of the job's, which is left for another worker. */
        bool is_our_fault = completion.error.status == MR_SYSTEM || completion.error.status == MR_UNAVAILABLE;
        if (is_our_fault) worker->failure = completion.error;
        if (!is_our_fault && mr_intake_owns(worker->intake, answer->input.partition, answer->epoch)) {
            finish(worker, answer);
        } else {
            mr_answer_destroy(answer);
        }
    }
}

static void start(mr_worker *worker, mr_input *input, int64_t epoch) {
    worker->taken_jobs++;
    worker->taken_bytes += (int64_t)input->value.size;
    mr_answer *answer = mr_answer_create(&worker->style, input, epoch);
    if (mr_answer_has_failed(answer)) {
        finish(worker, answer);
        return;
    }
    TAILQ_INSERT_TAIL(&worker->running, answer, link);
    worker->n_running++;
    worker->running_bytes += running_size(answer);
    worker->ports.engine.submit(worker->ports.engine.self, &answer->job.request, answer);
}

static bool has_room(const mr_worker *worker) {
    return worker->phase == WORKING && worker->n_running < worker->ports.engine.capacity &&
           worker->running_bytes < MR_MAX_RUNNING_BYTES && !mr_outbox_is_full(worker->outbox);
}

static void admit(mr_worker *worker) {
    int takes = 0;
    for (; takes < MAX_TAKES_PER_STEP && has_room(worker); takes++) {
        mr_input input;
        int64_t epoch = 0;
        mr_intake_result next = mr_intake_next(worker->intake, &input, &epoch, &worker->failure);
        if (next == MR_INTAKE_EMPTY || next == MR_INTAKE_FAILED) break;
        if (next == MR_INTAKE_JOB) start(worker, &input, epoch);
    }
    worker->has_more_to_take = takes == MAX_TAKES_PER_STEP;
}

/* ---- Metrics ---- */

static void measure(mr_worker *worker) {
    bool is_due = now_ms(worker) - worker->meter.start_ms >= worker->options.metrics_interval_ms;
    bool is_last = worker->phase == STOPPED_COLLECTING && worker->finished_jobs > worker->meter.jobs;
    mr_worker_metric metric;
    if (!(is_due || is_last) ||
        !mr_meter_read(&worker->meter, &worker->ports, worker->finished_jobs, &metric)) {
        return;
    }
    metric.worker = worker->options.name;
    mr_buf_free(&worker->metric);
    mr_worker_metric_encode(worker->style.codec, &metric, &worker->metric);
    if (!worker->options.logs_metrics) return;
    mr_log(MR_LOG_INFO,
           "%" PRId64 " jobs in %.1f s: %.0f prompt and %.0f generated tokens/s, %.1f jobs a step",
           metric.jobs, metric.interval_ms / 1000, metric.prompt_tokens_per_second,
           metric.generated_tokens_per_second, metric.mean_batch_size);
}

/* ---- Commits ---- */

static bool has_nothing_to_commit(const mr_worker *worker) {
    return mr_outbox_is_empty(worker->outbox) && worker->metric.size == 0;
}

static int64_t commit_due_ms(mr_worker *worker) {
    if (has_nothing_to_commit(worker)) return worker->waiting_since_ms = NEVER;
    if (worker->retry_ms) return worker->retry_at_ms;
    int64_t now = now_ms(worker);
    worker->waiting_since_ms = MR_MIN(worker->waiting_since_ms, now);
    bool expects_more = worker->phase == WORKING && (worker->n_running > 0 || worker->has_more_to_take);
    if (!expects_more || mr_outbox_is_full(worker->outbox)) return now;
    return worker->waiting_since_ms + worker->options.commit_interval_ms;
}

static void plan_retry(mr_worker *worker, const mr_error *err) {
    int64_t now = now_ms(worker);
    worker->retry_ms = worker->retry_ms ? MR_MIN(2 * worker->retry_ms, LAST_RETRY_MS) : FIRST_RETRY_MS;
    worker->retry_at_ms = now + worker->retry_ms;
    if (now < worker->next_complaint_ms) return;
    mr_log(MR_LOG_WARNING, "%s; no job is lost, and the worker will try again", err->message);
    worker->next_complaint_ms = now + COMPLAINT_INTERVAL_MS;
    worker->has_complained = true;
}

static void commit(mr_worker *worker) {
    mr_error err;
    mr_str metric = mr_buf_take(&worker->metric); /* one try, or it might be written twice */
    if (mr_outbox_commit(worker->outbox, metric.size ? metric : (mr_str){0}, &err)) {
        if (worker->has_complained) mr_log(MR_LOG_INFO, "commits are going through again");
        worker->has_complained = false;
        worker->retry_ms = 0;
        worker->waiting_since_ms = NEVER;
    } else if (err.status == MR_UNAVAILABLE) {
        plan_retry(worker, &err);
    } else {
        worker->failure = err;
    }
    mr_str_free(&metric);
}

/* ---- The group ---- */

static bool on_assigned(void *context, const mr_bookmark *bookmark, mr_error *err) {
    mr_worker *worker = context;
    return mr_intake_assign(worker->intake, bookmark, err);
}

/* What is not committed now, the next owner computes again. */
static void on_revoking(void *context) {
    mr_worker *worker = context;
    collect(worker);
    if (!has_failed(worker) && !has_nothing_to_commit(worker)) commit(worker);
}

static void on_revoked(void *context, int32_t partition) {
    mr_worker *worker = context;
    const mr_answer *answer = NULL;
    TAILQ_FOREACH(answer, &worker->running, link) {
        if (answer->input.partition == partition &&
            mr_intake_owns(worker->intake, partition, answer->epoch)) {
            worker->ports.engine.cancel(worker->ports.engine.self, answer);
        }
    }
    mr_outbox_drop_partition(worker->outbox, partition);
    mr_intake_revoke(worker->intake, partition);
}

bool mr_worker_step(mr_worker *worker, int *wait_ms, mr_error *err) {
    mr_group_listener listener = {on_assigned, on_revoking, on_revoked, worker};
    if (!worker->ports.consumer.poll(worker->ports.consumer.self, &listener, err)) return false;
    collect(worker);
    admit(worker);
    measure(worker);
    int64_t until_commit_ms = commit_due_ms(worker) - now_ms(worker);
    if (until_commit_ms <= 0 && !has_failed(worker)) commit(worker);

    /* A commit makes room, and no news will announce the work that was waiting for it. */
    bool is_busy = until_commit_ms <= 0 || worker->has_more_to_take;
    *wait_ms = is_busy ? 0 : (int)MR_MIN(until_commit_ms, MAX_WAIT_MS);
    if (!has_failed(worker)) return true;
    *err = worker->failure;
    return false;
}

void mr_worker_stop(mr_worker *worker) {
    if (worker->phase == WORKING) worker->phase = STOPPING;
}

bool mr_worker_has_stopped(const mr_worker *worker) {
    return worker->phase == STOPPED_COLLECTING && has_nothing_to_commit(worker);
}

mr_worker_totals mr_worker_get_totals(const mr_worker *worker) {
    return (mr_worker_totals){worker->taken_jobs, worker->taken_bytes, mr_outbox_get_totals(worker->outbox)};
}
