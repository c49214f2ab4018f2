#include "lib/dispatcher.h"

#include "base/alloc.h"
#include "base/clock.h"

/* Between looks for running jobs that are abandoned or late. So a job needs no way back to its model. */
enum { WATCH_MS = 20 };

struct mr_dispatcher {
    mr_engine *engine;
    mr_policy policy;
    mr_codec *codec;
    char *fingerprint;
    mr_ticket_list running;
    size_t n_running;

    mr_queue *news; /* holds an item if there may be work */
    atomic_bool is_stopping;
    pthread_mutex_t lock; /* for `waiting` */
    mr_ticket_list waiting;
};

static void wake(void *context) {
    mr_dispatcher *dispatcher = context;
    mr_queue_push(dispatcher->news, dispatcher);
}

static void pass_text_on(void *context, void *tag, mr_str text) {
    (void)context;
    mr_ticket_add_text(tag, text);
}

mr_dispatcher *mr_dispatcher_create(mr_engine *engine, mr_policy policy, mr_error *err) {
    mr_dispatcher *dispatcher = mr_alloc(1, sizeof *dispatcher);
    *dispatcher = (mr_dispatcher){.engine = engine,
                                  .policy = policy,
                                  .codec = mr_codec_create(MR_FORMAT_JSON, err),
                                  .fingerprint = mr_strdup(mr_engine_fingerprint(engine)),
                                  .news = mr_queue_create(1),
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&dispatcher->running);
    TAILQ_INIT(&dispatcher->waiting);
    mr_engine_set_hooks(
        engine, (mr_engine_hooks){.on_completion = wake, .on_text = pass_text_on, .context = dispatcher});
    if (dispatcher->codec) return dispatcher;
    mr_dispatcher_destroy(dispatcher);
    return NULL;
}

void mr_dispatcher_add(mr_dispatcher *dispatcher, millrace_job *job) {
    pthread_mutex_lock(&dispatcher->lock);
    TAILQ_INSERT_TAIL(&dispatcher->waiting, job, link);
    pthread_mutex_unlock(&dispatcher->lock);
    wake(dispatcher);
}

void mr_dispatcher_stop(mr_dispatcher *dispatcher) {
    dispatcher->is_stopping = true;
    wake(dispatcher);
}

static millrace_job *take_first(mr_ticket_list *list) {
    millrace_job *job = TAILQ_FIRST(list);
    if (job) TAILQ_REMOVE(list, job, link);
    return job;
}

static void fail(const mr_dispatcher *dispatcher, millrace_job *job, const mr_error *error) {
    mr_completion failure = {.error = *error, .finish = MR_FINISH_ERROR};
    mr_ticket_finish(job, dispatcher->codec, dispatcher->fingerprint, &failure);
}

static bool check_wanted(const millrace_job *job, mr_error *err) {
    if (mr_ticket_is_abandoned(job)) return mr_fail(err, MR_CANCELLED, "the job was freed");
    int64_t deadline_ms = job->decoded.deadline_unix_ms;
    return !deadline_ms || mr_clock_unix_ms() < deadline_ms ||
           mr_fail(err, MR_EXPIRED, "the job's deadline passed before it was answered");
}

static void collect(mr_dispatcher *dispatcher) {
    void *tag = NULL;
    mr_completion completion;
    while (mr_engine_poll(dispatcher->engine, 0, &tag, &completion)) {
        millrace_job *job = tag;
        TAILQ_REMOVE(&dispatcher->running, job, link);
        dispatcher->n_running--;
        if (completion.error.status == MR_CANCELLED) (void)check_wanted(job, &completion.error);
        mr_ticket_finish(job, dispatcher->codec, dispatcher->fingerprint, &completion);
        mr_completion_free(&completion);
    }
}

static void withdraw_unwanted(mr_dispatcher *dispatcher) {
    millrace_job *job = NULL;
    mr_error why;
    TAILQ_FOREACH(job, &dispatcher->running, link) {
        if (job->is_withdrawn || check_wanted(job, &why)) continue;
        job->is_withdrawn = true;
        mr_engine_cancel(dispatcher->engine, job);
    }
}

static void start(mr_dispatcher *dispatcher, millrace_job *job) {
    mr_error err;
    if (!mr_job_decode(dispatcher->codec, job->json, &job->decoded, &err) ||
        !mr_policy_check_model(&dispatcher->policy, job->decoded.model, &err) || !check_wanted(job, &err)) {
        fail(dispatcher, job, &err);
        return;
    }
    TAILQ_INSERT_TAIL(&dispatcher->running, job, link);
    dispatcher->n_running++;
    mr_engine_submit(dispatcher->engine, &job->decoded.request, job);
}

static void admit(mr_dispatcher *dispatcher) {
    while (dispatcher->n_running < mr_engine_capacity(dispatcher->engine)) {
        pthread_mutex_lock(&dispatcher->lock);
        millrace_job *job = take_first(&dispatcher->waiting);
        pthread_mutex_unlock(&dispatcher->lock);
        if (!job) return;
        start(dispatcher, job);
    }
}

void mr_dispatcher_run(mr_dispatcher *dispatcher) {
    while (!dispatcher->is_stopping) {
        mr_queue_pop(dispatcher->news, dispatcher->n_running ? WATCH_MS : MR_WAIT_FOREVER);
        collect(dispatcher);
        withdraw_unwanted(dispatcher);
        admit(dispatcher);
    }
}

void mr_dispatcher_destroy(mr_dispatcher *dispatcher) {
    if (!dispatcher) return;
    mr_engine_destroy(dispatcher->engine);
    mr_error closed, ignored;
    mr_error_set(&closed, MR_CANCELLED, "the model was closed before the job was answered");
    for (millrace_job *job; (job = take_first(&dispatcher->running));) fail(dispatcher, job, &closed);
    for (millrace_job *job; (job = take_first(&dispatcher->waiting));) {
        (void)mr_job_decode(dispatcher->codec, job->json, &job->decoded, &ignored); /* for its id */
        fail(dispatcher, job, &closed);
    }
    mr_codec_destroy(dispatcher->codec);
    mr_queue_destroy(dispatcher->news);
    pthread_mutex_destroy(&dispatcher->lock);
    free(dispatcher->fingerprint);
    free(dispatcher);
}
