#include "cli/dry_run.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/progress.h"
#include "cli/cli.h"
#include "worker/client/dry_run.h"

enum { TRIAL_MS = 20000 };

static int print_counts(const mr_dry_run_counts *counts) {
    (void)printf("%" PRId64 " jobs: %" PRId64 " would fail, and %" PRId64 " have a duplicate id\n",
                 counts->jobs, counts->failing, counts->repeated_ids);
    return counts->failing > 0 || counts->repeated_ids > 0 ? MR_EXIT_JOBS_FAILED : MR_EXIT_OK;
}

static void print_estimate(mr_engine *engine, mr_trial *trial) {
    (void)fflush(stdout);
    mr_log(MR_LOG_INFO, "timing a sample of the jobs, for up to %d s", TRIAL_MS / 1000);
    mr_estimate estimate = mr_trial_run(trial, engine, TRIAL_MS);
    mr_buf time = {0};
    mr_progress_add_duration(&time, estimate.seconds);
    (void)printf("estimated time: %s on %d threads, from a sample of %zu jobs%s\n", time.data,
                 mr_engine_threads(engine), estimate.n_tried,
                 estimate.is_rough ? " that did not all finish: those are taken to run to max_tokens" : "");
    mr_buf_free(&time);
}

static int check_with_model(mr_job_file *file, mr_runtime *runtime, const mr_policy *policy) {
    mr_error err;
    mr_engine *engine = mr_engine_start(runtime, &err);
    if (!engine) return mr_cli_report(&err);
    mr_trial trial = {.capacity = mr_engine_capacity(engine)};
    mr_grammars *grammars = mr_grammars_create(mr_prompter_tokenizer(runtime->prompter));
    mr_dry_run_model model = {
        {runtime->prompter, grammars, &runtime->arch, runtime->limits.context_tokens}, *policy, &trial};
    mr_dry_run_counts counts;
    bool ok = mr_dry_run(file, &model, stdout, &counts, &err);
    int status = ok ? print_counts(&counts) : mr_cli_report(&err);
    if (ok) {
        (void)printf("%" PRId64 " prompt tokens, with %" PRId64 " in the longest prompt; up to %" PRId64
                     " generated tokens\n",
                     counts.prompt_tokens, counts.longest_prompt, counts.most_generated_tokens);
    }
    if (ok && trial.count > 0) print_estimate(engine, &trial);
    mr_grammars_destroy(grammars);
    mr_engine_destroy(engine);
    mr_trial_free(&trial);
    return status;
}

int mr_cli_dry_run(mr_job_file *file, mr_runtime *runtime, const mr_policy *policy) {
    if (runtime) return check_with_model(file, runtime, policy);
    mr_error err;
    mr_dry_run_counts counts;
    if (!mr_dry_run(file, NULL, stdout, &counts, &err)) return mr_cli_report(&err);
    mr_log(MR_LOG_INFO,
           "`millrace batch --dry-run -m MODEL` would also count the tokens, and estimate the time");
    return print_counts(&counts);
}
