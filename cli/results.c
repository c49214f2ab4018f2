#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "cli/queue_commands.h"
#include "cli/queue_flags.h"
#include "worker/client/results.h"

typedef struct {
    const char *output;
    bool wait, unordered;
    mr_queue_flags queue;
} results_flags;

#define AT(field) offsetof(results_flags, field)

static const mr_flag own_flags[] = {
    {"output", "o", MR_FLAG_TEXT, AT(output), "FILE",
     "for the results: .csv, .tsv, .avro, or else JSON Lines (default: standard output)", 0, 0},
    {"wait", NULL, MR_FLAG_SWITCH, AT(wait), NULL, "keep reading until the batch is complete", 0, 0},
    {"unordered", NULL, MR_FLAG_SWITCH, AT(unordered), NULL,
     "write results as they come, rather than in input order", 0, 0},
    {0},
};

static int collect(const results_flags *flags, const char *batch) {
    mr_error err;
    mr_tally tally = {0};
    mr_results_options options = {.batch = batch, .in_order = !flags->unordered, .wait = flags->wait};
    mr_cluster *cluster = mr_cli_create_cluster(&flags->queue, &err);
    mr_output *output = cluster ? mr_output_open(flags->output, -1, &err) : NULL;
    bool ok = output && mr_results_collect(cluster, &options, output, &tally, &err);
    if (ok) {
        mr_log(MR_LOG_INFO, "the batch %s is complete: %" PRId64 " jobs, %" PRId64 " failed", batch,
               tally.results, tally.failed);
    }
    int status = mr_cli_results_status(output, &tally, ok ? NULL : &err);
    mr_output_close(output);
    mr_cluster_destroy(cluster);
    return status;
}

static int run(int argc, char **argv) {
    results_flags flags = {0};
    mr_flag_group groups[] = {{"Results", own_flags, &flags}, mr_cluster_flag_group(&flags.queue)};
    const char *batch = NULL;
    int status = MR_EXIT_OK;
    if (mr_flags_parse(&mr_command_results, argc, argv, groups, MR_COUNT(groups), &batch, &status)) {
        status = collect(&flags, batch);
    }
    mr_queue_flags_free(&flags.queue);
    return status;
}

const mr_command mr_command_results = {
    .name = "results",
    .summary = "write one batch's results as JSON Lines, CSV or Avro",
    .arguments = "BATCH [-o OUT] --brokers HOST:PORT",
    .examples = "millrace results reviews --brokers localhost:9092 --wait -o results.jsonl\n",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
