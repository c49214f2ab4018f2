#include "worker/client/redrive.h"

#include <inttypes.h>

#include "base/log.h"
#include "cli/queue_commands.h"
#include "cli/queue_flags.h"

static int redrive(const mr_queue_flags *flags, const char *batch) {
    mr_error err;
    mr_redrive_counts counts = {0};
    mr_cluster *cluster = mr_cli_create_cluster(flags, &err);
    bool ok = cluster && mr_redrive(cluster, batch, &counts, &err);
    mr_cluster_destroy(cluster);
    if (ok || counts.sent > 0) mr_log(MR_LOG_INFO, "sent %" PRId64 " jobs back", counts.sent);
    if (counts.cancelled > 0)
        mr_log(MR_LOG_INFO, "left %" PRId64 " whose batch is cancelled", counts.cancelled);
    if (counts.unusable > 0) {
        mr_log(MR_LOG_WARNING, "left %" PRId64 " that cannot be sent back: submit those jobs again",
               counts.unusable);
    }
    if (!ok) return mr_cli_report(&err);
    return counts.unusable > 0 ? MR_EXIT_JOBS_FAILED : MR_EXIT_OK;
}

static int run(int argc, char **argv) {
    mr_queue_flags flags = {0};
    mr_flag_group group = mr_cluster_flag_group(&flags);
    const char *batch = NULL;
    int status = MR_EXIT_OK;
    if (mr_flags_parse(&mr_command_redrive, argc, argv, &group, 1, &batch, &status))
        status = redrive(&flags, batch);
    mr_queue_flags_free(&flags);
    return status;
}

const mr_command mr_command_redrive = {
    .name = "redrive",
    .summary = "send dead letters back to the workers, each once",
    .arguments = "[BATCH] --brokers HOST:PORT",
    .examples = "millrace redrive reviews --brokers localhost:9092\n",
    .max_operands = 1,
    .run = run,
};
