#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "cli/engine_commands.h"
#include "cli/engine_flags.h"
#include "cli/table.h"
#include "engine/measure.h"
#include "schemas/json.h"

typedef struct {
    const char *prompts, *generations, *jobs, *threads, *batch_rows, *kernels;
    mr_flag_list pairs;
    int repetitions, format;
    mr_kv_types kv_types;
    bool by_operation;
} bench_flags;

#define FLAG(field) offsetof(bench_flags, field)

static const mr_flag flag_table[] = {
    {"n-prompt", "p", MR_FLAG_TEXT, FLAG(prompts), "N,...",
     "tests of a prompt alone; 0 for none (default: 512)", 0, 0},
    {"n-gen", "n", MR_FLAG_TEXT, FLAG(generations), "N,...",
     "tests of generating from an empty context; 0 for none (default: 128)", 0, 0},
    {"prompt-gen", "pg", MR_FLAG_LIST, FLAG(pairs), "P,G",
     "a test of a prompt and then generating; may be given several times", 0, 0},
    {"parallel", "np", MR_FLAG_TEXT, FLAG(jobs), "N,...",
     "batch sizes: how many jobs each test runs together (default: 1)", 0, 0},
    {"threads", "t", MR_FLAG_TEXT, FLAG(threads), "N,...",
     "compute threads (default, or 0: the CPUs that affinity and the cgroup allow)", 0, 0},
    {"batch-size", "b", MR_FLAG_TEXT, FLAG(batch_rows), "N,...", "tokens in one step (default: 512)", 0, 0},
    MR_KV_TYPE_FLAGS(FLAG(kv_types)),
    {"kernels", NULL, MR_FLAG_TEXT, FLAG(kernels), "NAME", "a tier (default: the fastest here)", 0, 0},
    {"repetitions", "r", MR_FLAG_INT, FLAG(repetitions), "N", "timed runs of each test (default: 5)", 1,
     1000},
    {"output-format", "o", MR_FLAG_CHOICE, FLAG(format), MR_TABLE_FORMATS, "the table's format (default: md)",
     0, 0},
    {"by-operation", NULL, MR_FLAG_SWITCH, FLAG(by_operation), NULL,
     "add each operation's share of the time, and the serial share", 0, 0},
    {0},
};

typedef struct {
    int *items;
    size_t count;
} numbers;

/* Appends to `list`. */
static bool parse_numbers(const char *flag, const char *text, int min, int max, numbers *list,
                          mr_error *err) {
    for (const char *at = text;; at++) {
        char *end = NULL;
        long number = strtol(at, &end, 10);
        if (end == at || (*end && *end != ',') || number < min || number > max) {
            return mr_fail(err, MR_BAD_USAGE,
                           "%s takes whole numbers from %d to %d with commas between, not \"%s\"", flag, min,
                           max, text);
        }
        list->items = mr_realloc(list->items, list->count + 1, sizeof(int));
        list->items[list->count++] = (int)number;
        at = end;
        if (!*at) return true;
    }
}

typedef struct {
    numbers prompts, generations; /* a test is one of each */
    numbers jobs, threads, batch_rows;
} bench_plan;

static bool pad_with_zeros(numbers *list, size_t count) {
    list->items = mr_realloc(list->items, count, sizeof(int));
    while (list->count < count) list->items[list->count++] = 0;
    return true;
}

static bool parse_pair(const char *text, bench_plan *plan, mr_error *err) {
    numbers *prompts = &plan->prompts, *generations = &plan->generations;
    if (!parse_numbers("-pg", text, 0, MR_MAX_CONTEXT_TOKENS / 2, prompts, err)) return false;
    if (prompts->count != generations->count + 2)
        return mr_fail(err, MR_BAD_USAGE, "-pg takes two numbers, such as 550,250, not \"%s\"", text);
    pad_with_zeros(generations, --prompts->count);
    generations->items[generations->count - 1] = prompts->items[prompts->count];
    return true;
}

static bool parse_plan(const bench_flags *flags, bench_plan *plan, mr_error *err) {
    bool ok = parse_numbers("-p", flags->prompts, 0, MR_MAX_CONTEXT_TOKENS, &plan->prompts, err) &&
              pad_with_zeros(&plan->generations, plan->prompts.count) &&
              parse_numbers("-n", flags->generations, 0, MR_MAX_CONTEXT_TOKENS, &plan->generations, err) &&
              pad_with_zeros(&plan->prompts, plan->generations.count) &&
              parse_numbers("-np", flags->jobs, 1, MR_MAX_PARALLEL, &plan->jobs, err) &&
              parse_numbers("-t", flags->threads, 0, MR_MAX_THREADS, &plan->threads, err) &&
              parse_numbers("-b", flags->batch_rows, 1, MR_MAX_BATCH_ROWS, &plan->batch_rows, err);
    for (size_t i = 0; ok && i < flags->pairs.count; i++) ok = parse_pair(flags->pairs.items[i], plan, err);
    return ok;
}

typedef struct {
    const bench_flags *flags;
    const mr_model_flags *model;
    mr_runtime *runtime;
    double int8_peak, bandwidth;
    json_t *rows;
} bench;

static void set_percent(json_t *row, const char *name, double part, double whole) {
    mr_json_set(row, name, json_real(round(1000 * part / whole) / 10));
}

static json_t *start_row(const bench *run, mr_workload test) {
    const mr_runtime *runtime = run->runtime;
    json_t *row =
        mr_json_made(json_pack("{s:s, s:i, s:i, s:i, s:i, s:i}", "kernels", runtime->kernels->name,
                               "n_threads", mr_pool_size(runtime->pool), "n_batch", runtime->limits.max_rows,
                               "n_prompt", test.n_prompt, "n_gen", test.n_generated, "n_jobs", test.n_jobs));
    mr_json_append(run->rows, row);
    return row;
}

static bool run_test(const bench *run, mr_workload test, mr_error *err) {
    static const char *const op_names[MR_OP_COUNT] = {"embed_pct",         "qkv_pct",     "attention_pct",
                                                      "attention_out_pct", "gate_up_pct", "down_pct",
                                                      "logits_pct"};
    const int n = run->flags->repetitions;
    mr_measurement one = {0}, all = {0};
    double sum = 0, sum_of_squares = 0;
    for (int i = 0; i < n; i++) {
        if (!mr_measure_workload(run->runtime, test, &one, err)) return false;
        double rate = 1e9 * test.n_jobs * (test.n_prompt + test.n_generated) / (double)one.ns;
        sum += rate;
        sum_of_squares += rate * rate;
        all.ns += one.ns;
        all.parallel_ns += one.parallel_ns;
        for (int op = 0; op < MR_OP_COUNT; op++) all.op_ns[op] += one.op_ns[op];
    }
    mr_log(MR_LOG_INFO, "%d x (%d in, %d out): %.1f tokens a second", test.n_jobs, test.n_prompt,
           test.n_generated, sum / n);
    json_t *row = start_row(run, test);
    double seconds = (double)all.ns / 1e9 / n;
    mr_json_set(row, "avg_ts", mr_json_figure(sum / n));
    mr_json_set(row, "stddev_ts",
                mr_json_figure(n > 1 ? sqrt(fmax(sum_of_squares - sum * sum / n, 0) / (n - 1)) : 0));
    if (run->model->rpc.peers) return true; /* the rest is of one machine */
    mr_json_set(row, "int8_peak_gmacs", mr_json_figure(run->int8_peak / 1e9));
    set_percent(row, "int8_pct", one.multiply_adds / seconds, run->int8_peak);
    mr_json_set(row, "bandwidth_gbs", mr_json_figure(run->bandwidth / 1e9));
    set_percent(row, "bandwidth_pct", one.bytes / seconds, run->bandwidth);
    if (!run->flags->by_operation) return true;
    for (int op = 0; op < MR_OP_COUNT; op++)
        set_percent(row, op_names[op], (double)all.op_ns[op], (double)all.ns);
    set_percent(row, "serial_pct", (double)(all.ns - all.parallel_ns), (double)all.ns);
    return true;
}

static bool run_tests(bench *run, const bench_plan *plan, const mr_engine_options *options, mr_error *err) {
    run->runtime = mr_cli_create_runtime(run->model, options, err);
    mr_measurement warm_up;
    bool ok = run->runtime && mr_measure_bandwidth(run->runtime, &run->bandwidth, err) &&
              mr_measure_workload(run->runtime, (mr_workload){MR_MIN(options->context_tokens, 32), 0, 1},
                                  &warm_up, err);
    if (ok) run->int8_peak = mr_measure_int8_peak(run->runtime);
    for (size_t i = 0; i < plan->prompts.count; i++) {
        for (size_t j = 0; ok && j < plan->jobs.count; j++) {
            mr_workload test = {plan->prompts.items[i], plan->generations.items[i], plan->jobs.items[j]};
            if (test.n_prompt + test.n_generated > 0) ok = run_test(run, test, err);
        }
    }
    mr_runtime_destroy(run->runtime);
    return ok;
}

static bool run_plan(bench *run, const bench_plan *plan, mr_error *err) {
    mr_engine_options options = {.kernels = run->flags->kernels, .kv_types = run->flags->kv_types};
    for (size_t i = 0; i < plan->jobs.count; i++)
        options.parallel = MR_MAX(options.parallel, plan->jobs.items[i]);
    for (size_t i = 0; i < plan->prompts.count; i++) {
        options.context_tokens =
            MR_MAX(options.context_tokens, plan->prompts.items[i] + plan->generations.items[i]);
    }
    if (options.context_tokens == 0)
        return mr_fail(err, MR_BAD_USAGE, "there is no test to run: give -p, -n or -pg");
    if (run->flags->by_operation && run->model->rpc.peers)
        return mr_fail(err, MR_BAD_USAGE, "--by-operation times one machine: leave it out, or --rpc");
    for (size_t i = 0; i < plan->threads.count * plan->batch_rows.count; i++) {
        options.threads = plan->threads.items[i / plan->batch_rows.count];
        options.batch_rows = plan->batch_rows.items[i % plan->batch_rows.count];
        if (!run_tests(run, plan, &options, err)) return false;
    }
    mr_table_print(run->rows, (mr_table_format)run->flags->format);
    return true;
}

static int run(int argc, char **argv) {
    mr_model_flags model = {0};
    bench_flags flags = {"512", "128", "1", "0", "512", .repetitions = 5};
    mr_flag_group groups[] = {
        mr_model_flag_group(&model), {"Tests", flag_table, &flags}, mr_rpc_flag_group(&model.rpc)};
    int status = MR_EXIT_OK;
    if (mr_flags_parse(&mr_command_bench, argc, argv, groups, MR_COUNT(groups), NULL, &status)) {
        mr_error err;
        bench_plan plan = {0};
        bench state = {&flags, &model, .rows = mr_json_made(json_array())};
        if (!parse_plan(&flags, &plan, &err) || !run_plan(&state, &plan, &err)) status = mr_cli_report(&err);
        json_decref(state.rows);
        numbers *const lists[] = {&plan.prompts, &plan.generations, &plan.jobs, &plan.threads,
                                  &plan.batch_rows};
        for (size_t i = 0; i < MR_COUNT(lists); i++) free(lists[i]->items);
    }
    free(flags.pairs.items);
    return status;
}

const mr_command mr_command_bench = {
    .name = "bench",
    .summary = "measure the engine's speed, beside this machine's limits",
    .arguments = "-m MODEL",
    .examples = "millrace bench -m model.gguf\n"
                "millrace bench -m model.gguf -p 0 -n 64 -np 1,8,64 --by-operation -o csv\n",
    .run = run,
};
