#include <stdio.h>

#include "base/alloc.h"
#include "cli/dry_run.h"
#include "cli/file_flags.h"
#include "cli/queue_commands.h"
#include "cli/queue_flags.h"
#include "worker/client/submit.h"

typedef struct {
    const char *batch;
    mr_file_flags file;
    mr_default_flags defaults;
    mr_queue_flags queue;
} submit_flags;

static const mr_flag own_flags[] = {
    {"batch", NULL, MR_FLAG_TEXT, offsetof(submit_flags, batch), "NAME",
     "the batch's name; run again under it, submit adds only the rows that are missing (default: the time "
     "and a random part)",
     0, 0},
    {0},
};

static int check(submit_flags *flags, const char *path) {
    mr_error err;
    mr_job_file *file = mr_cli_open_jobs(path, &flags->file, &flags->defaults, &err);
    int status = file ? mr_cli_dry_run(file, NULL, NULL) : mr_cli_report(&err);
    mr_job_file_close(file);
    return status;
}

static int submit(submit_flags *flags, const char *path) {
    mr_error err;
    mr_cluster *cluster = mr_cli_create_cluster(&flags->queue, &err);
    mr_job_file *file = cluster ? mr_cli_open_jobs(path, &flags->file, &flags->defaults, &err) : NULL;
    char *batch = file ? mr_submit_prepare(cluster, file, flags->batch, &err) : NULL;
    bool ok = batch && mr_submit(cluster, file, batch, (mr_format)flags->queue.format, &err);
    if (ok) (void)puts(batch);
    mr_job_file_close(file);
    mr_cluster_destroy(cluster);
    free(batch);
    return ok ? MR_EXIT_OK : mr_cli_report(&err);
}

static int run(int argc, char **argv) {
    submit_flags flags = {0};
    mr_flag_group groups[] = {{"Batch", own_flags, &flags},
                              mr_file_flag_group(&flags.file),
                              mr_default_flag_group(&flags.defaults),
                              mr_cluster_flag_group(&flags.queue),
                              mr_writing_flag_group(&flags.queue)};
    const char *path = NULL;
    int status = MR_EXIT_OK;
    if (mr_flags_parse(&mr_command_submit, argc, argv, groups, MR_COUNT(groups), &path, &status)) {
        status = flags.file.is_dry_run ? check(&flags, path) : submit(&flags, path);
    }
    mr_file_flags_free(&flags.file, &flags.defaults);
    mr_queue_flags_free(&flags.queue);
    return status;
}

const mr_command mr_command_submit = {
    .name = "submit",
    .summary = "send a file of jobs to the workers, and print the batch's name",
    .arguments = "IN --brokers HOST:PORT",
    .examples =
        "millrace submit jobs.jsonl --brokers localhost:9092 --batch reviews\n"
        "millrace submit reviews.csv --brokers localhost:9092 --prompt-template 'Sum up: {{ review }}'\n"
        "zcat jobs.jsonl.gz | millrace submit - --brokers localhost:9092\n",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
