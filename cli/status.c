#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/log.h"
#include "cli/queue_commands.h"
#include "cli/queue_flags.h"
#include "cli/table.h"
#include "schemas/json.h"
#include "worker/client/status.h"

typedef struct {
    bool json;
    mr_status_options status;
    mr_queue_flags queue;
} status_flags;

#define AT(field) offsetof(status_flags, field)

static const mr_flag own_flags[] = {
    {"wait", NULL, MR_FLAG_SWITCH, AT(status.wait), NULL,
     "show a live bar until the batch is complete, and exit with 3 if any job failed or was cancelled", 0, 0},
    {"wait-timeout", NULL, MR_FLAG_INT, AT(status.timeout_s), "SECONDS",
     "with --wait, exit with 1 after this long (default: never)", 1, INT32_MAX},
    {"json", NULL, MR_FLAG_SWITCH, AT(json), NULL, "print one JSON object", 0, 0},
    {"group", NULL, MR_FLAG_TEXT, AT(queue.cluster.group), "NAME",
     "where several groups of workers answer the same jobs, the one to report on", 0, 0},
    {0},
};

static int64_t count_of(const json_t *report, const char *name) {
    return json_integer_value(json_object_get(report, name));
}

static double figure_of(const json_t *report, const char *name) {
    return json_number_value(json_object_get(report, name));
}

/* Names come from Kafka, and must not drive a terminal. */
static void print_name(const char *name) {
    for (; *name; name++) (void)putchar(*name >= ' ' && *name <= '~' ? *name : '?');
}

static void print_batch(const json_t *report) {
    static const char *const counts[] = {"submitted", "answered", "failed",
                                         "cancelled", "pending",  "redriven"};
    printf("%-12s %s\n", "batch", json_string_value(json_object_get(report, "batch")));
    printf("%-12s %s\n", "state", json_string_value(json_object_get(report, "state")));
    for (size_t i = 0; i < MR_COUNT(counts); i++)
        printf("%-12s %" PRId64 "\n", counts[i], count_of(report, counts[i]));
    if (count_of(report, "pending") > 0) {
        int64_t left_s = count_of(report, "seconds_left");
        printf("%-12s %.1f jobs/s\n", "rate", figure_of(report, "jobs_per_second"));
        if (json_is_integer(json_object_get(report, "seconds_left"))) {
            printf("%-12s %" PRId64 ":%02d:%02d\n", "time left", left_s / 3600, (int)(left_s / 60 % 60),
                   (int)(left_s % 60));
        }
    }
    printf("%-12s %" PRId64 " prompt (%" PRId64 " cached), %" PRId64 " generated\n", "tokens",
           count_of(report, "prompt_tokens"), count_of(report, "cached_tokens"),
           count_of(report, "completion_tokens"));
    printf("%-12s %.3f\n", "core-hours", figure_of(report, "core_hours"));
    const char *fingerprint = NULL;
    json_t *jobs = NULL;
    json_object_foreach(json_object_get(report, "fingerprints"), fingerprint, jobs) {
        printf("%-12s ", "fingerprint");
        print_name(fingerprint);
        printf(" (%lld jobs)\n", json_integer_value(jobs));
    }
}

static json_t *worker_row(const json_t *worker) {
    static const char *const columns[][2] = {
        {"worker", "worker"},
        {"group", "group"},
        {"partitions", "partitions"},
        {"running", "running_jobs"},
        {"jobs/s", "jobs_per_second"},
        {"prompt tokens/s", "prompt_tokens_per_second"},
        {"generated tokens/s", "generated_tokens_per_second"},
        {"threads", "threads"},
        {"kernels", "kernels"},
        {"fingerprint", "fingerprint"},
    };
    json_t *row = mr_json_made(json_object());
    for (size_t i = 0; i < MR_COUNT(columns); i++) {
        json_t *value = json_object_get(worker, columns[i][1]);
        mr_json_set(row, columns[i][0], value ? json_incref(value) : json_null());
    }
    return row;
}

static void print_fleet(const json_t *report) {
    const json_t *workers = json_object_get(report, "workers");
    json_t *rows = mr_json_made(json_array());
    double jobs_per_second = 0;
    for (size_t i = 0; i < json_array_size(workers); i++) {
        mr_json_append(rows, worker_row(json_array_get(workers, i)));
        jobs_per_second += figure_of(json_array_get(workers, i), "jobs_per_second");
    }
    if (json_array_size(rows) > 0) {
        mr_table_print(rows, MR_TABLE_MARKDOWN);
        (void)putchar('\n');
    }
    printf("%-12s %zu, for %" PRId64 " partitions\n", "workers", json_array_size(rows),
           count_of(report, "partitions"));
    printf("%-12s %.1f jobs/s\n", "rate", jobs_per_second);
    const char *group = NULL;
    json_t *lag = NULL;
    json_object_foreach(json_object_get(report, "lag"), group, lag) {
        printf("%-12s %lld (group ", "lag", json_integer_value(lag));
        print_name(group);
        (void)puts(")");
    }
    json_decref(rows);
}

static void print_json(const json_t *report) {
    mr_buf text = {0};
    mr_json_print(&text, report);
    (void)puts(text.data);
    mr_buf_free(&text);
}

static int exit_status(const mr_status_options *options, const json_t *report, mr_batch_state state) {
    if (state == MR_BATCH_MISCOUNTED) {
        mr_log(
            options->wait ? MR_LOG_ERROR : MR_LOG_WARNING,
            "some rows were answered more than once, as after a reset of the group's offsets, and the totals "
            "count each answer: `millrace results %s --wait` writes each row once",
            options->batch);
    }
    if (!options->wait) return MR_EXIT_OK;
    if (state == MR_BATCH_CANCELLED) return MR_EXIT_JOBS_FAILED;
    if (state == MR_BATCH_COMPLETE) return count_of(report, "failed") > 0 ? MR_EXIT_JOBS_FAILED : MR_EXIT_OK;
    if (state != MR_BATCH_MISCOUNTED) {
        mr_log(MR_LOG_ERROR, "the batch %s is not complete after %d s", options->batch, options->timeout_s);
    }
    return MR_EXIT_FAILED;
}

static int report_status(status_flags *flags) {
    mr_error err;
    mr_status_options *options = &flags->status;
    options->group = flags->queue.cluster.group;
    if (options->wait && !options->batch) {
        return mr_cli_report(
            mr_error_set(&err, MR_BAD_USAGE, "--wait needs a batch to wait for: give its name"));
    }
    if (options->timeout_s && !options->wait)
        mr_log(MR_LOG_WARNING, "--wait-timeout is not used without --wait");
    mr_cluster *cluster = mr_cli_create_cluster(&flags->queue, &err);
    if (!cluster) return mr_cli_report(&err);
    mr_batch_state state = MR_BATCH_RUNNING;
    json_t *report = options->batch ? mr_status_of_batch(cluster, options, &state, &err)
                                    : mr_status_of_fleet(cluster, options->group, &err);
    mr_cluster_destroy(cluster);
    if (!report) return mr_cli_report(&err);
    (flags->json ? print_json : options->batch ? print_batch : print_fleet)(report);
    int status = exit_status(options, report, state);
    json_decref(report);
    return status;
}

static int run(int argc, char **argv) {
    status_flags flags = {0};
    mr_flag_group groups[] = {{"Status", own_flags, &flags}, mr_cluster_flag_group(&flags.queue)};
    int status = MR_EXIT_OK;
    if (mr_flags_parse(&mr_command_status, argc, argv, groups, MR_COUNT(groups), &flags.status.batch,
                       &status)) {
        status = report_status(&flags);
    }
    mr_queue_flags_free(&flags.queue);
    return status;
}

const mr_command mr_command_status = {
    .name = "status",
    .summary = "show how far a batch is, or the workers and the lag",
    .arguments = "[BATCH] --brokers HOST:PORT",
    .examples = "millrace status reviews --brokers localhost:9092 --wait\n"
                "millrace status --brokers localhost:9092 --json\n",
    .max_operands = 1,
    .run = run,
};
