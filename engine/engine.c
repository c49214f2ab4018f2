/* The engine's threads. A generation belongs to whoever last took it from a queue:
 *
 *     caller -> submitted -> text thread -> prepared -> step thread -> finished -> caller
 *
 * Each queue can hold every generation there may be, so no push fails. The scheduler holds their replies,
 * and gets the next of a job with many samples as it has room. */
#include "engine/engine.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/queue.h"
#include "engine/generation.h"
#include "engine/runtime.h"

enum { MIN_CAPACITY = 16 };

/* What a step computed for one reply. */
typedef struct {
    mr_reply *reply;
    const mr_span *span;
    const float *rows;
    mr_reply_tally tally;
} output;

struct mr_engine {
    mr_runtime *runtime;
    size_t capacity;
    mr_queue *submitted, *prepared, *finished;
    pthread_t threads[2];
    size_t n_threads;
    atomic_bool stopping, has_cancellations;

    /* The caller's. */
    mr_generation **outstanding;
    size_t n_outstanding;

    mr_prompt_maker maker; /* the text thread's */

    /* The step thread's. */
    mr_generation **active; /* oldest first */
    size_t n_active;
    mr_draft_terms drafts; /* for the next step */
    mr_scheduler *scheduler;
    mr_sampler **samplers; /* one for each compute thread */
    output *outputs;
    int n_outputs;

    pthread_mutex_t lock; /* for what follows */
    mr_engine_hooks hooks;
    mr_engine_stats stats;
};

static void deliver(mr_engine *engine, mr_generation *generation) {
    mr_queue_push(engine->finished, generation);
    pthread_mutex_lock(&engine->lock);
    if (engine->hooks.on_completion) engine->hooks.on_completion(engine->hooks.context);
    pthread_mutex_unlock(&engine->lock);
}

static bool finish_if_cancelled(mr_generation *generation) {
    mr_error err;
    if (!generation->cancelled) return false;
    mr_generation_fail(generation, mr_error_set(&err, MR_CANCELLED, "the job was cancelled"));
    return true;
}

static void *prepare_all(void *context) {
    mr_engine *engine = context;
    for (mr_generation *next;
         (next = mr_queue_pop(engine->submitted, MR_WAIT_FOREVER)) && !engine->stopping;) {
        if (!finish_if_cancelled(next)) mr_generation_prepare(next, &engine->maker);
        if (next->finished) {
            deliver(engine, next);
        } else {
            mr_queue_push(engine->prepared, next);
        }
    }
    return NULL;
}

static void take_prepared(mr_engine *engine) {
    for (mr_generation *next;
         (next = mr_queue_pop(engine->prepared, engine->n_active ? 0 : MR_WAIT_FOREVER));) {
        engine->active[engine->n_active++] = next;
        if (next->cancelled) engine->has_cancellations = true;
    }
}

static void start_replies(mr_engine *engine) {
    for (size_t i = 0; i < engine->n_active; i++) {
        while ((size_t)mr_scheduler_count(engine->scheduler) < engine->capacity) {
            mr_reply *reply = mr_generation_start_reply(engine->active[i], &engine->maker);
            if (!reply) break;
            mr_scheduler_add(engine->scheduler, &reply->sequence);
        }
    }
}

static void deliver_finished(mr_engine *engine) {
    size_t n_kept = 0;
    for (size_t i = 0; i < engine->n_active; i++) {
        mr_generation *generation = engine->active[i];
        if (!generation->finished) {
            engine->active[n_kept++] = generation;
            continue;
        }
        for (int j = 0; j < generation->n_started; j++) { /* a failure leaves some */
            if (generation->replies[j])
                mr_scheduler_remove(engine->scheduler, &generation->replies[j]->sequence);
        }
        deliver(engine, generation);
    }
    engine->n_active = n_kept;
}

static void drop_cancelled(mr_engine *engine) {
    if (!atomic_exchange(&engine->has_cancellations, false)) return;
    for (size_t i = 0; i < engine->n_active; i++) finish_if_cancelled(engine->active[i]);
    deliver_finished(engine);
}

static void take_output(void *context, int task, int thread) {
    const mr_engine *engine = context;
    const mr_arch *arch = &engine->runtime->arch;
    output *work = &engine->outputs[task];
    if (arch->pooling) {
        mr_reply_pool(work->reply, arch, work->span, work->rows);
    } else {
        work->tally =
            mr_reply_advance(work->reply, engine->samplers[thread], work->span, work->rows, engine->drafts);
    }
}

static mr_draft_terms draft_terms(const mr_engine *engine) {
    const mr_stage_limits limits = engine->runtime->limits;
    if (!engine->runtime->speculates) return (mr_draft_terms){0};
    return mr_draft_terms_for(MR_MIN(mr_scheduler_count(engine->scheduler), limits.max_outputs),
                              MR_MIN(mr_stage_max_logits(limits), limits.max_rows));
}

/* Returns what the step adds to the counters. */
static mr_engine_stats count_outputs(const mr_engine *engine, const mr_plan *plan, int64_t start_ns) {
    mr_engine_stats added = {.prompt_tokens = plan->step.n_rows};
    for (int i = 0; i < plan->step.n_spans; i++) {
        const mr_reply *reply = (const mr_reply *)plan->sequences[i];
        if (!reply || reply->generation->started_ns) continue;
        reply->generation->started_ns = start_ns;
        reply->generation->completion.cached_tokens = reply->sequence.n_cached;
        added.cached_tokens += reply->sequence.n_cached;
    }
    for (const output *each = engine->outputs; each < engine->outputs + engine->n_outputs; each++) {
        mr_generation *generation = each->reply->generation;
        if (each->tally.n_generated && !generation->first_token_ns)
            generation->first_token_ns = mr_clock_ns();
        added.prompt_tokens -= each->tally.n_answer_rows;
        added.generated_tokens += each->tally.n_generated;
        added.drafted_tokens += each->tally.n_drafted;
        added.accepted_tokens += each->tally.n_accepted;
    }
    return added;
}

static void take_outputs(mr_engine *engine, const mr_plan *plan, const float *rows) {
    const mr_arch *arch = &engine->runtime->arch;
    const size_t stride = arch->pooling ? (size_t)arch->width : mr_logits_stride(arch->vocab_size);
    engine->n_outputs = 0;
    for (int i = 0; i < plan->step.n_spans; i++) {
        const mr_span *span = &plan->step.spans[i];
        if (plan->sequences[i] && span->n_outputs > 0)
            engine->outputs[engine->n_outputs++] =
                (output){(mr_reply *)plan->sequences[i], span, .rows = rows};
        rows += (size_t)span->n_outputs * stride;
    }
    engine->drafts = draft_terms(engine);
    mr_pool_run(engine->runtime->pool, engine->n_outputs, take_output, engine);
}

static void report(mr_engine *engine, const mr_plan *plan, mr_engine_stats added, int64_t start_ns) {
    pthread_mutex_lock(&engine->lock);
    mr_engine_stats *stats = &engine->stats;
    stats->steps++;
    stats->step_rows += plan->step.n_rows;
    stats->step_jobs += plan->step.n_spans;
    stats->prompt_tokens += added.prompt_tokens;
    stats->cached_tokens += added.cached_tokens;
    stats->generated_tokens += added.generated_tokens;
    stats->drafted_tokens += added.drafted_tokens;
    stats->accepted_tokens += added.accepted_tokens;
    stats->preemptions += plan->n_preempted;
    stats->busy_ns += mr_clock_ns() - start_ns;
    stats->kv_used_tokens = (int64_t)mr_scheduler_pages_held(engine->scheduler) * MR_PAGE_TOKENS;
    stats->kv_capacity_tokens = (int64_t)engine->runtime->limits.n_pages * MR_PAGE_TOKENS;
    for (int i = 0; engine->hooks.on_text && i < engine->n_outputs; i++) {
        mr_reply *reply = engine->outputs[i].reply;
        mr_str text = reply->index == 0 ? mr_transcript_stream(&reply->transcript) : (mr_str){0};
        if (text.size) engine->hooks.on_text(engine->hooks.context, reply->generation->tag, text);
    }
    pthread_mutex_unlock(&engine->lock);
}

/* The jobs in flight are computed again or, if the stage gives up, handed back. */
static void recover(mr_engine *engine, mr_error *err) {
    mr_runtime *runtime = engine->runtime;
    if (engine->stopping) return;
    mr_log(MR_LOG_WARNING, "%s; the jobs in flight will be computed again", err->message);
    const bool recovered = runtime->stage->recover(runtime->stage, &runtime->limits.n_pages, err);
    mr_scheduler_restart(engine->scheduler, runtime->limits.n_pages);
    err->status = MR_UNAVAILABLE;
    for (size_t i = 0; !recovered && i < engine->n_active; i++) mr_generation_fail(engine->active[i], err);
}

static void run_step(mr_engine *engine) {
    int64_t start_ns = mr_clock_ns();
    mr_stage *stage = engine->runtime->stage;
    for (const mr_plan *next; (next = mr_scheduler_plan(engine->scheduler));) {
        if (stage->start) stage->start(stage, &next->step);
    }
    const mr_plan *plan = mr_scheduler_take(engine->scheduler);
    mr_error err;
    const float *rows = stage->run(stage, &plan->step, NULL, &err);
    if (!rows) {
        recover(engine, &err);
        return;
    }
    take_outputs(engine, plan, rows);
    report(engine, plan, count_outputs(engine, plan, start_ns), start_ns);
    for (int i = 0; i < engine->n_outputs; i++) {
        mr_reply *reply = engine->outputs[i].reply;
        if (!reply->finished) continue;
        mr_scheduler_remove(engine->scheduler, &reply->sequence);
        mr_generation_collect(reply->generation, reply);
    }
}

static void *step_all(void *context) {
    mr_engine *engine = context;
    for (take_prepared(engine); !engine->stopping; take_prepared(engine)) {
        drop_cancelled(engine);
        start_replies(engine);
        if (engine->n_active > 0) run_step(engine);
        deliver_finished(engine);
    }
    return NULL;
}

static bool start_thread(mr_engine *engine, const char *name, void *(*run)(void *), mr_error *err) {
    if (!mr_thread_start(&engine->threads[engine->n_threads], name, run, engine, err)) return false;
    engine->n_threads++;
    return true;
}

mr_engine *mr_engine_create(const mr_engine_options *options, mr_error *err) {
    mr_runtime *runtime = mr_runtime_create(options, err);
    return runtime ? mr_engine_start(runtime, err) : NULL;
}

mr_engine *mr_engine_start(mr_runtime *runtime, mr_error *err) {
    size_t parallel = (size_t)runtime->limits.max_outputs, capacity = MR_MAX(2 * parallel, MIN_CAPACITY);
    mr_engine *engine = mr_alloc(1, sizeof *engine);
    *engine = (mr_engine){
        .runtime = runtime,
        .capacity = capacity,
        .submitted = mr_queue_create(capacity),
        .prepared = mr_queue_create(capacity),
        .finished = mr_queue_create(capacity),
        .outstanding = mr_alloc(capacity, sizeof(mr_generation *)),
        .maker = {runtime->prompter, mr_grammars_create(mr_prompter_tokenizer(runtime->prompter)),
                  &runtime->arch, runtime->limits.context_tokens},
        .active = mr_alloc(capacity, sizeof(mr_generation *)),
        .scheduler = mr_scheduler_create(runtime->limits, (int)capacity),
        .samplers = mr_alloc((size_t)mr_pool_size(runtime->pool), sizeof(mr_sampler *)),
        .outputs = mr_alloc(parallel, sizeof(output)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .stats = {.kv_capacity_tokens = (int64_t)runtime->limits.n_pages * MR_PAGE_TOKENS,
                  .kv_token_bytes = (int64_t)runtime->kv_token_bytes},
    };
    for (int i = 0; i < mr_pool_size(runtime->pool); i++) {
        engine->samplers[i] = mr_sampler_create(runtime->kernels, runtime->arch.vocab_size);
    }
    if (start_thread(engine, "mr-text", prepare_all, err) && start_thread(engine, "mr-step", step_all, err))
        return engine;
    mr_engine_destroy(engine);
    return NULL;
}

void mr_engine_destroy(mr_engine *engine) {
    if (!engine) return;
    engine->stopping = true;
    mr_stage *stage = engine->runtime->stage;
    if (stage->interrupt) stage->interrupt(stage);
    mr_queue_close(engine->submitted);
    mr_queue_close(engine->prepared);
    for (size_t i = 0; i < engine->n_threads; i++) pthread_join(engine->threads[i], NULL);
    mr_scheduler_destroy(engine->scheduler);
    for (size_t i = 0; i < engine->n_outstanding; i++) mr_generation_destroy(engine->outstanding[i]);
    for (int i = 0; i < mr_pool_size(engine->runtime->pool); i++) mr_sampler_destroy(engine->samplers[i]);
    mr_grammars_destroy(engine->maker.grammars);
    mr_queue_destroy(engine->submitted);
    mr_queue_destroy(engine->prepared);
    mr_queue_destroy(engine->finished);
    mr_runtime_destroy(engine->runtime);
    free(engine->outstanding);
    free(engine->active);
    free(engine->samplers);
    free(engine->outputs);
    free(engine);
}

const char *mr_engine_fingerprint(const mr_engine *engine) {
    return engine->runtime->fingerprint;
}

const char *mr_engine_kernels(const mr_engine *engine) {
    return engine->runtime->kernels->name;
}

int mr_engine_threads(const mr_engine *engine) {
    return mr_pool_size(engine->runtime->pool);
}

size_t mr_engine_capacity(const mr_engine *engine) {
    return engine->capacity;
}

void mr_engine_set_hooks(mr_engine *engine, mr_engine_hooks hooks) {
    pthread_mutex_lock(&engine->lock);
    engine->hooks = hooks;
    pthread_mutex_unlock(&engine->lock);
}

mr_engine_stats mr_engine_get_stats(mr_engine *engine) {
    pthread_mutex_lock(&engine->lock);
    mr_engine_stats stats = engine->stats;
    pthread_mutex_unlock(&engine->lock);
    return stats;
}

int mr_engine_get_loads(mr_engine *engine, mr_stage_load loads[MR_MAX_STAGES]) {
    mr_stage *stage = engine->runtime->stage;
    return stage->get_loads ? stage->get_loads(stage, loads) : 0;
}

bool mr_engine_submit(mr_engine *engine, mr_request *request, void *tag) {
    if (engine->n_outstanding == engine->capacity) return false;
    mr_generation *generation = mr_generation_create(request, tag);
    engine->outstanding[engine->n_outstanding++] = generation;
    return mr_queue_push(engine->submitted, generation);
}

void mr_engine_cancel(mr_engine *engine, const void *tag) {
    for (size_t i = 0; i < engine->n_outstanding; i++) {
        if (engine->outstanding[i]->tag == tag) engine->outstanding[i]->cancelled = true;
    }
    engine->has_cancellations = true;
}

bool mr_engine_poll(mr_engine *engine, int timeout_ms, void **tag, mr_completion *completion) {
    mr_generation *generation = mr_queue_pop(engine->finished, timeout_ms);
    if (!generation) return false;
    size_t index = 0;
    while (engine->outstanding[index] != generation) index++;
    engine->outstanding[index] = engine->outstanding[--engine->n_outstanding];
    *tag = generation->tag;
    *completion = mr_generation_take(generation);
    mr_generation_destroy(generation);
    return true;
}
