#include "worker/meter.h"

#include "base/alloc.h"

mr_meter mr_meter_start(const mr_worker_ports *ports, int64_t jobs) {
    return (mr_meter){ports->clock.now_ms(), jobs, ports->engine.stats(ports->engine.self)};
}

static double ratio(int64_t count, int64_t per) {
    return (double)count / (double)MR_MAX(per, 1);
}

bool mr_meter_read(mr_meter *meter, const mr_worker_ports *ports, int64_t jobs, mr_worker_metric *metric) {
    mr_meter before = *meter;
    *meter = mr_meter_start(ports, jobs);
    const mr_engine_stats *first = &before.engine, *last = &meter->engine;
    int64_t interval_ms = meter->start_ms - before.start_ms, steps = last->steps - first->steps;
    *metric = (mr_worker_metric){
        .timestamp_ms = ports->clock.unix_ms(),
        .interval_ms = (double)interval_ms,
        .jobs = jobs - before.jobs,
        .prompt_tokens_per_second = 1000 * ratio(last->prompt_tokens - first->prompt_tokens, interval_ms),
        .generated_tokens_per_second =
            1000 * ratio(last->generated_tokens - first->generated_tokens, interval_ms),
        .mean_batch_size = ratio(last->step_jobs - first->step_jobs, steps),
        .kv_used_tokens = last->kv_used_tokens,
        .kv_capacity_tokens = last->kv_capacity_tokens,
        .kernels = ports->engine.kernels,
        .threads = ports->engine.threads,
        .fingerprint = ports->engine.fingerprint,
    };
    return steps > 0 || metric->jobs > 0;
}
