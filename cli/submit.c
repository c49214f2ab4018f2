#include <stdio.h>

#include "base/alloc.h"
#include "cli/queue_commands.h"
#include "cli/queue_flags.h"
#include "worker/client/submit.h"

typedef struct {
    const char *batch;
    mr_queue_flags queue;
} submit_flags;

static const mr_flag own_flags[] = {
    {"batch", NULL, MR_FLAG_TEXT, offsetof(submit_flags, batch), "NAME",
     "the batch's name; run again under it, submit adds only the rows that are missing (default: the time "
     "and a random part)",
     0, 0},
    {0},
};

static bool submit(const submit_flags *flags, const char *path, mr_error *err) {
    mr_cluster *cluster = mr_cli_create_cluster(&flags->queue, err);
    mr_lines *lines = cluster ? mr_lines_open(path, err) : NULL;
    char *batch = lines ? mr_submit(cluster, lines, flags->batch, (mr_format)flags->queue.format, err) : NULL;
    bool ok = batch != NULL;
    if (ok) (void)puts(batch);
    mr_lines_close(lines);
    mr_cluster_destroy(cluster);
    free(batch);
    return ok;
}

static int run(int argc, char **argv) {
    submit_flags flags = {0};
    mr_flag_group groups[] = {{"Batch", own_flags, &flags},
                              mr_cluster_flag_group(&flags.queue),
                              mr_writing_flag_group(&flags.queue)};
    const char *path = NULL;
    int status = MR_EXIT_OK;
    mr_error err;
    if (mr_flags_parse(&mr_command_submit, argc, argv, groups, MR_COUNT(groups), &path, &status)) {
        status = submit(&flags, path, &err) ? MR_EXIT_OK : mr_cli_report(&err);
    }
    mr_queue_flags_free(&flags.queue);
    return status;
}

const mr_command mr_command_submit = {
    .name = "submit",
    .summary = "send a file of jobs to the workers, and print the batch's name",
    .arguments = "IN --brokers HOST:PORT",
    .examples = "millrace submit jobs.jsonl --brokers localhost:9092 --batch reviews\n"
                "zcat jobs.jsonl.gz | millrace submit - --brokers localhost:9092\n",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
