#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/engine_flags.h"
#include "cli/policy_flags.h"
#include "cli/queue_commands.h"
#include "cli/queue_flags.h"
#include "worker/client/local.h"
#include "worker/client/results.h"
#include "worker/client/submit.h"

typedef struct {
    const char *output, *batch;
    mr_model_flags model;
    mr_engine_options engine;
    mr_queue_flags queue;
    mr_policy_flags policy;
} batch_flags;

#define AT(field) offsetof(batch_flags, field)

static const mr_flag own_flags[] = {
    {"output", "o", MR_FLAG_TEXT, AT(output), "FILE", "for the results (default: standard output)", 0, 0},
    {"batch", NULL, MR_FLAG_TEXT, AT(batch), "NAME",
     "with --brokers, the batch's name; run again under it, the batch goes on where it was (default: the "
     "time and a random part)",
     0, 0},
    {0},
};

static double seconds_since(int64_t start_ns) {
    return mr_ns_to_ms(mr_clock_ns() - start_ns) / 1000;
}

static void summarise(const mr_tally *tally, double seconds) {
    mr_log(MR_LOG_INFO, "answered %" PRId64 " jobs in %.2f s (%.1f jobs/s); %" PRId64 " failed",
           tally->results, seconds, (double)tally->results / seconds, tally->failed);
    mr_log(MR_LOG_INFO, "%" PRId64 " prompt tokens (%.0f/s) and %" PRId64 " generated tokens (%.0f/s)",
           tally->prompt_tokens, (double)tally->prompt_tokens / seconds, tally->completion_tokens,
           (double)tally->completion_tokens / seconds);
}

static bool run_here(batch_flags *flags, mr_lines *lines, mr_output *output, mr_tally *tally, mr_error *err) {
    int64_t start_ns = mr_clock_ns();
    mr_engine *engine = mr_cli_create_engine(&flags->model, &flags->engine, err);
    if (!engine) return false;
    double load_seconds = seconds_since(start_ns);
    start_ns = mr_clock_ns();
    mr_service_options options = {.format = (mr_format)flags->queue.format,
                                  .policy = mr_policy_flags_resolve(&flags->policy, &flags->model)};
    bool ok = mr_local_run(engine, &options, lines, output, tally, err);
    if (ok) {
        summarise(tally, seconds_since(start_ns));
        mr_log(MR_LOG_INFO, "%d threads and %s kernels; loading the model took %.2f s more",
               mr_engine_threads(engine), mr_engine_kernels(engine), load_seconds);
    }
    mr_engine_destroy(engine);
    return ok;
}

static bool run_on_fleet(batch_flags *flags, mr_lines *lines, mr_output *output, mr_tally *tally,
                         mr_error *err) {
    if (mr_model_flags_given(&flags->model)) {
        mr_log(MR_LOG_WARNING, "-m is not used with --brokers: the workers' own model answers");
    }
    if (flags->policy.aliases.count > 0 || flags->policy.ignores_model || flags->policy.max_error_rate < 1) {
        mr_log(MR_LOG_WARNING,
               "--alias, --ignore-model and --max-error-rate are not used with --brokers: give them "
               "to the workers");
    }
    int64_t start_ns = mr_clock_ns();
    mr_cluster *cluster = mr_cli_create_cluster(&flags->queue, err);
    char *batch =
        cluster ? mr_submit(cluster, lines, flags->batch, (mr_format)flags->queue.format, err) : NULL;
    mr_results_options options = {.batch = batch, .in_order = true, .wait = true};
    bool ok = batch && mr_results_collect(cluster, &options, output, tally, err);
    if (ok) summarise(tally, seconds_since(start_ns));
    mr_cluster_destroy(cluster);
    free(batch);
    return ok;
}

static int answer(batch_flags *flags, const char *path) {
    mr_error err;
    bool has_fleet = mr_queue_flags_given(&flags->queue);
    if (!has_fleet && !mr_model_flags_given(&flags->model)) {
        return mr_cli_report(
            mr_error_set(&err, MR_BAD_USAGE,
                         "give -m MODEL to answer the jobs here, or --brokers to send them to workers"));
    }
    if (!has_fleet && (flags->batch || mr_queue_flags_name_topics(&flags->queue))) {
        mr_log(MR_LOG_WARNING,
               "--batch and the flags for topics are not used without --brokers: the jobs are answered here");
    }
    mr_tally tally = {0};
    mr_lines *lines = mr_lines_open(path, &err);
    mr_output *output = lines ? mr_output_open(flags->output, mr_lines_fd(lines), &err) : NULL;
    bool ok = output && (has_fleet ? run_on_fleet : run_here)(flags, lines, output, &tally, &err);
    int status = mr_cli_results_status(output, &tally, ok ? NULL : &err);
    mr_output_close(output);
    mr_lines_close(lines);
    return status;
}

static int run(int argc, char **argv) {
    batch_flags flags = {0};
    mr_flag_group groups[] = {{"Batch", own_flags, &flags},        mr_model_flag_group(&flags.model),
                              mr_engine_flag_group(&flags.engine), mr_policy_flag_group(&flags.policy),
                              mr_cluster_flag_group(&flags.queue), mr_writing_flag_group(&flags.queue)};
    const char *path = NULL;
    int status = MR_EXIT_OK;
    if (mr_flags_parse(&mr_command_batch, argc, argv, groups, MR_COUNT(groups), &path, &status)) {
        status = answer(&flags, path);
    }
    mr_policy_flags_free(&flags.policy);
    mr_queue_flags_free(&flags.queue);
    return status;
}

const mr_command mr_command_batch = {
    .name = "batch",
    .summary = "answer a file of jobs, here or through the workers, in input order",
    .arguments = "IN [-o OUT] (-m MODEL | --brokers HOST:PORT)",
    .examples = "millrace batch jobs.jsonl -o results.jsonl -m HuggingFaceTB/SmolLM2-135M-Instruct\n"
                "millrace batch jobs.jsonl -o results.jsonl --brokers localhost:9092\n",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
