#include "worker/client/cancel.h"

#include "base/log.h"
#include "cli/queue_commands.h"
#include "cli/queue_flags.h"

static bool cancel(const mr_queue_flags *flags, const char *batch, mr_error *err) {
    mr_cluster *cluster = mr_cli_create_cluster(flags, err);
    bool ok = cluster && mr_cancel(cluster, batch, err);
    if (ok)
        mr_log(MR_LOG_INFO, "the batch %s is cancelled: workers answer the rest of it without computing",
               batch);
    mr_cluster_destroy(cluster);
    return ok;
}

static int run(int argc, char **argv) {
    mr_queue_flags flags = {0};
    mr_flag_group group = mr_cluster_flag_group(&flags);
    const char *batch = NULL;
    int status = MR_EXIT_OK;
    mr_error err;
    if (mr_flags_parse(&mr_command_cancel, argc, argv, &group, 1, &batch, &status)) {
        status = cancel(&flags, batch, &err) ? MR_EXIT_OK : mr_cli_report(&err);
    }
    mr_queue_flags_free(&flags);
    return status;
}

const mr_command mr_command_cancel = {
    .name = "cancel",
    .summary = "have a batch's remaining jobs answered as cancelled, without computing them",
    .arguments = "BATCH --brokers HOST:PORT",
    .examples = "millrace cancel reviews --brokers localhost:9092\n",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
