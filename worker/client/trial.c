#include "worker/client/trial.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"

enum { POLL_MS = 100 };

typedef struct mr_sampled_job {
    mr_request request;
    int64_t most_tokens;
} sampled_job;

/* Reservoir sampling. */
void mr_trial_offer(mr_trial *trial, mr_request *request, int64_t most_tokens) {
    if (!trial->jobs) trial->jobs = mr_alloc(trial->capacity, sizeof *trial->jobs);
    uint64_t seen = (uint64_t)++trial->n_offered;
    size_t place = trial->count < trial->capacity ? trial->count++ : mr_hash_mix(0, seen) % seen;
    if (place >= trial->capacity) return;
    mr_request_free(&trial->jobs[place].request);
    trial->jobs[place] = (sampled_job){*request, most_tokens};
    *request = mr_request_default();
}

void mr_trial_free(mr_trial *trial) {
    for (size_t i = 0; i < trial->count; i++) mr_request_free(&trial->jobs[i].request);
    free(trial->jobs);
}

static int64_t tokens_done(mr_engine *engine) {
    mr_engine_stats stats = mr_engine_get_stats(engine);
    return stats.prompt_tokens + stats.generated_tokens;
}

/* How long the jobs take together. Past the deadline, it goes on only until a step has shown the speed. */
static double time_jobs(mr_engine *engine, sampled_job *jobs, size_t count, int64_t deadline_ms,
                        bool *is_rough) {
    int64_t start_ns = mr_clock_ns(), before = tokens_done(engine), most = 0;
    int64_t cached_before = mr_engine_get_stats(engine).cached_tokens;
    for (size_t i = 0; i < count; i++) {
        most += jobs[i].most_tokens;
        (void)mr_engine_submit(engine, &jobs[i].request, &jobs[i]);
    }
    size_t n_left = count;
    while (n_left > 0 && (mr_clock_ms() < deadline_ms || tokens_done(engine) == before)) {
        void *tag = NULL;
        mr_completion completion;
        if (!mr_engine_poll(engine, POLL_MS, &tag, &completion)) continue;
        most += completion.prompt_tokens + completion.completion_tokens - ((sampled_job *)tag)->most_tokens;
        mr_completion_free(&completion);
        n_left--;
    }
    double seconds = mr_ns_to_ms(mr_clock_ns() - start_ns) / 1000;
    *is_rough = n_left > 0;
    if (n_left == 0) return seconds;
    int64_t done = tokens_done(engine) - before,
            cached = mr_engine_get_stats(engine).cached_tokens - cached_before;
    return seconds * (double)MR_MAX(most - cached, done) / (double)done;
}

/* A prefix that the jobs share is computed once in a whole run, so a first job puts it in the cache. */
mr_estimate mr_trial_run(mr_trial *trial, mr_engine *engine, int budget_ms) {
    int64_t deadline_ms = mr_clock_ms() + budget_ms;
    size_t n_warming = trial->n_offered > (int64_t)trial->count && trial->count > 1;
    mr_estimate estimate = {.n_tried = trial->count - n_warming};
    if (estimate.n_tried == 0) return estimate;
    if (n_warming) {
        trial->jobs[0].request.max_tokens = 1;
        estimate.seconds = time_jobs(engine, trial->jobs, 1, INT64_MAX, &estimate.is_rough);
        deadline_ms = mr_clock_ms() + budget_ms;
    }
    double seconds =
        time_jobs(engine, trial->jobs + n_warming, estimate.n_tried, deadline_ms, &estimate.is_rough);
    estimate.seconds += seconds * (double)trial->n_offered / (double)estimate.n_tried;
    return estimate;
}
