#include "worker/meter.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "worker/batches/presence.h"

#define IDLE_PRESENCE_MS 30000
#define NEW_PRESENCE_MS 1000 /* after its partitions change, which they do one by one */

mr_meter mr_meter_start(const mr_worker_options *options, const mr_worker_ports *ports) {
    int64_t now_ms = ports->clock.now_ms();
    return (mr_meter){.options = options,
                      .ports = ports,
                      .start_ms = now_ms,
                      .engine = ports->engine.stats(ports->engine.self),
                      .presence_due_ms = now_ms + NEW_PRESENCE_MS};
}

static double ratio(int64_t count, int64_t per) {
    return (double)count / (double)MR_MAX(per, 1);
}

/* A step counts when it ends, so a long one could make more than the whole interval. */
static int measure_stages(mr_meter *meter, int64_t interval_ms) {
    const mr_engine_port *engine = &meter->ports->engine;
    mr_stage_load loads[MR_MAX_STAGES];
    const int count = engine->loads ? engine->loads(engine->self, loads) : 0;
    for (int i = 0; i < count; i++) {
        const double share = ratio(loads[i].busy_ns - meter->loads[i].busy_ns, 1000000 * interval_ms);
        meter->loads[i] = loads[i];
        meter->stages[i] = (mr_stage_metric){meter->loads[i].name, loads[i].n_layers, MR_MIN(share, 1)};
    }
    return count;
}

/* Ends the interval, and starts the next. False if nothing happened in it. */
static bool end_interval(mr_meter *meter, int64_t jobs, mr_worker_metric *metric) {
    const mr_worker_ports *ports = meter->ports;
    mr_engine_stats first = meter->engine, last = ports->engine.stats(ports->engine.self);
    int64_t interval_ms = ports->clock.now_ms() - meter->start_ms, steps = last.steps - first.steps;
    *metric = (mr_worker_metric){
        .worker = meter->options->name,
        .timestamp_ms = ports->clock.unix_ms(),
        .interval_ms = (double)interval_ms,
        .jobs = jobs - meter->jobs,
        .prompt_tokens_per_second = 1000 * ratio(last.prompt_tokens - first.prompt_tokens, interval_ms),
        .generated_tokens_per_second =
            1000 * ratio(last.generated_tokens - first.generated_tokens, interval_ms),
        .mean_batch_size = ratio(last.step_jobs - first.step_jobs, steps),
        .kv_used_tokens = last.kv_used_tokens,
        .kv_capacity_tokens = last.kv_capacity_tokens,
        .kernels = ports->engine.kernels,
        .threads = ports->engine.threads,
        .fingerprint = ports->engine.fingerprint,
        .stages = meter->stages,
        .n_stages = measure_stages(meter, interval_ms),
    };
    meter->start_ms += interval_ms;
    meter->jobs = jobs;
    meter->engine = last;
    return steps > 0 || metric->jobs > 0;
}

static void write_metric(const mr_worker_options *options, const mr_worker_metric *metric, mr_notes *notes) {
    mr_buf key = {0}, value = {0};
    mr_buf_add_text(&key, options->name);
    mr_worker_metric_encode(options->codec, metric, &value);
    mr_notes_add(notes, options->topics.name[MR_TOPIC_METRICS], MR_ANY_PARTITION, &key, &value);
    if (!options->logs_metrics) return;
    mr_buf busy = {0};
    for (int i = 0; i < metric->n_stages; i++) {
        mr_buf_printf(&busy, "%s %s %.0f%%", i ? "," : "; busy:", metric->stages[i].name,
                      100 * metric->stages[i].busy_share);
    }
    mr_log(MR_LOG_INFO,
           "%" PRId64 " jobs in %.1f s: %.0f prompt and %.0f generated tokens/s, %.1f jobs a step%s",
           metric->jobs, metric->interval_ms / 1000, metric->prompt_tokens_per_second,
           metric->generated_tokens_per_second, metric->mean_batch_size, mr_buf_str(&busy).data);
    mr_buf_free(&busy);
}

/* NULL says that the worker has left. */
static void write_presence(mr_meter *meter, const mr_presence *presence, mr_notes *notes) {
    const mr_worker_options *options = meter->options;
    mr_buf key = {0}, value = {0};
    mr_presence_key(options->group, options->name, &key);
    if (presence) mr_presence_encode(presence, &value);
    mr_notes_add(notes, options->topics.name[MR_TOPIC_BATCHES], meter->ports->board.progress_partition, &key,
                 presence ? &value : NULL);
    meter->is_present = presence != NULL;
}

void mr_meter_read(mr_meter *meter, mr_load load, mr_notes *notes) {
    const mr_worker_options *options = meter->options;
    int64_t now_ms = meter->ports->clock.now_ms();
    if (load.partitions != meter->partitions) {
        meter->presence_due_ms = MR_MIN(meter->presence_due_ms, now_ms + NEW_PRESENCE_MS);
    }
    bool has_board = meter->ports->board.next_order != NULL;
    bool is_presence_due = has_board && now_ms >= meter->presence_due_ms;
    if (!is_presence_due && now_ms - meter->start_ms < options->metrics_interval_ms) return;

    mr_worker_metric metric;
    bool was_busy = end_interval(meter, load.finished_jobs, &metric);
    if (was_busy) write_metric(options, &metric, notes);
    if (!has_board || !(was_busy || is_presence_due)) return;
    int64_t period_ms =
        was_busy ? options->metrics_interval_ms : MR_MAX(options->metrics_interval_ms, IDLE_PRESENCE_MS);
    mr_presence presence = {.group = options->group,
                            .metric = &metric,
                            .next_within_ms = period_ms + options->commit_interval_ms,
                            .partitions = (int)load.partitions,
                            .running_jobs = (int64_t)load.running_jobs};
    write_presence(meter, &presence, notes);
    meter->presence_due_ms = now_ms + period_ms;
    meter->partitions = load.partitions;
}

void mr_meter_close(mr_meter *meter, mr_load load, mr_notes *notes) {
    mr_worker_metric metric;
    if (end_interval(meter, load.finished_jobs, &metric)) write_metric(meter->options, &metric, notes);
    if (meter->is_present) write_presence(meter, NULL, notes);
}
