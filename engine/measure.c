#include "engine/measure.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "engine/scheduler.h"

enum { TRIES = 7, PEAK_ROUNDS = 1 << 19, PEAK_TASKS_PER_THREAD = 8, READ_TASK_BYTES = 1 << 20 };

/* Far more than the caches that one thread can reach. */
#define READ_BYTES_PER_THREAD ((size_t)256 << 20)
#define MAX_READ_BYTES ((size_t)4 << 30)

static void count_linear(const mr_linear *linear, int n_rows, mr_measurement *out) {
    out->multiply_adds += (double)linear->matrix.depth * linear->matrix.n_columns * n_rows;
    out->bytes += n_rows ? (double)mr_matrix_bytes(&linear->matrix) : 0;
}

static void count_step(const mr_runtime *runtime, const mr_step *step, mr_measurement *out) {
    const mr_model_weights *weights = runtime->weights;
    for (int i = 0; i < weights->n_layers; i++) {
        const mr_layer *layer = &weights->layers[i];
        const mr_linear *const rest[] = {&layer->query, &layer->attention_out, &layer->gate, &layer->up,
                                         &layer->down};
        count_linear(&layer->key, step->n_rows, out);
        count_linear(&layer->value, step->n_rows, out);
        for (size_t j = 0; j < MR_COUNT(rest); j++)
            count_linear(rest[j], i + 1 < weights->n_layers ? step->n_rows : step->n_outputs, out);
    }
    count_linear(&weights->output, step->n_outputs, out);
    for (int i = 0; i < step->n_spans; i++) {
        out->bytes +=
            (double)runtime->kv_token_bytes * (step->spans[i].first_position + step->spans[i].n_rows);
    }
}

static bool run_sequences(mr_runtime *runtime, mr_scheduler *scheduler, mr_measurement *out, mr_error *err) {
    static const int64_t untimed[MR_OP_COUNT];
    const int64_t *op_ns = runtime->weights ? mr_forward_times_ns(runtime->stage) : untimed;
    for (int op = 0; op < MR_OP_COUNT; op++) out->op_ns[op] = -op_ns[op];
    out->parallel_ns = -mr_pool_parallel_ns(runtime->pool);
    out->ns = -mr_clock_ns();
    while (mr_scheduler_count(scheduler) > 0) {
        for (const mr_plan *next; (next = mr_scheduler_plan(scheduler));) {
            if (runtime->stage->start) runtime->stage->start(runtime->stage, &next->step);
        }
        const mr_plan *plan = mr_scheduler_take(scheduler);
        if (!runtime->stage->run(runtime->stage, &plan->step, NULL, err)) return false;
        if (runtime->weights) count_step(runtime, &plan->step, out);
        for (int i = 0; i < plan->step.n_spans; i++) {
            mr_sequence *sequence = plan->sequences[i];
            sequence->n_tokens += plan->step.spans[i].n_outputs;
            if (sequence->n_tokens > sequence->max_tokens) mr_scheduler_remove(scheduler, sequence);
        }
    }
    out->ns += mr_clock_ns();
    out->parallel_ns += mr_pool_parallel_ns(runtime->pool);
    for (int op = 0; op < MR_OP_COUNT; op++) out->op_ns[op] += op_ns[op];
    return true;
}

bool mr_measure_workload(mr_runtime *runtime, mr_workload workload, mr_measurement *out, mr_error *err) {
    const size_t n_jobs = (size_t)workload.n_jobs,
                 length = (size_t)workload.n_prompt + (size_t)workload.n_generated;
    int32_t *tokens = mr_alloc(n_jobs * length, sizeof *tokens);
    for (size_t i = 0; i < n_jobs * length; i++)
        tokens[i] = (int32_t)(mr_hash_mix(0, i) % (uint64_t)runtime->arch.vocab_size);
    mr_sequence *sequences = mr_alloc(n_jobs, sizeof *sequences);
    mr_stage_limits limits = runtime->limits;
    limits.max_outputs = workload.n_jobs;
    mr_scheduler *scheduler = mr_scheduler_create(limits, workload.n_jobs);
    for (size_t i = 0; i < n_jobs; i++) {
        sequences[i] = (mr_sequence){.tokens = tokens + i * length,
                                     .n_tokens = MR_MAX(workload.n_prompt, 1),
                                     .max_tokens = (int)length};
        mr_scheduler_add(scheduler, &sequences[i]);
    }
    *out = (mr_measurement){0};
    bool ok = run_sequences(runtime, scheduler, out, err);
    mr_scheduler_destroy(scheduler);
    free(sequences);
    free(tokens);
    return ok;
}

typedef struct {
    const mr_kernels *kernels;
    char *memory;
} probe;

static double best_seconds(const mr_runtime *runtime, int n_tasks, mr_task *task, probe *work) {
    int64_t best_ns = INT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        int64_t start_ns = mr_clock_ns();
        mr_pool_run(runtime->pool, n_tasks, task, work);
        int64_t took_ns = mr_clock_ns() - start_ns;
        best_ns = MR_MIN(best_ns, took_ns);
    }
    return (double)best_ns / 1e9;
}

static void multiply_for_nothing(void *context, int task, int thread) {
    (void)task, (void)thread;
    ((const probe *)context)->kernels->spin(PEAK_ROUNDS);
}

double mr_measure_int8_peak(const mr_runtime *runtime) {
    int n_tasks = PEAK_TASKS_PER_THREAD * mr_pool_size(runtime->pool);
    double per_task = (double)runtime->kernels->spin(1) * PEAK_ROUNDS;
    return per_task * n_tasks /
           best_seconds(runtime, n_tasks, multiply_for_nothing, &(probe){runtime->kernels, NULL});
}

static void fill_memory(void *context, int task, int thread) {
    (void)thread;
    memset(((const probe *)context)->memory + (size_t)task * READ_TASK_BYTES, 1, READ_TASK_BYTES);
}

/* One word of each cache line, so that the loop costs nothing beside the lines' arrival. */
static void read_memory(void *context, int task, int thread) {
    (void)thread;
    const volatile char *bytes = ((const probe *)context)->memory + (size_t)task * READ_TASK_BYTES;
    for (size_t at = 0; at < READ_TASK_BYTES; at += MR_CACHE_LINE) (void)bytes[at];
}

bool mr_measure_bandwidth(const mr_runtime *runtime, double *bytes_per_s, mr_error *err) {
    size_t bytes = MR_MIN(READ_BYTES_PER_THREAD * (size_t)mr_pool_size(runtime->pool), MAX_READ_BYTES);
    probe work = {runtime->kernels, mr_map(bytes, "measuring memory bandwidth", err)};
    if (!work.memory) return false;
    int n_tasks = (int)(bytes / READ_TASK_BYTES);
    mr_pool_run(runtime->pool, n_tasks, fill_memory, &work);
    *bytes_per_s = (double)bytes / best_seconds(runtime, n_tasks, read_memory, &work);
    mr_unmap(work.memory, bytes);
    return true;
}
