/* What the commands share. Results go to standard output; progress and logs to standard error. */
#pragma once

#include "base/error.h"
#include "cli/flags.h"

enum {
    MR_EXIT_OK = 0,
    MR_EXIT_FAILED = 1, /* could not run */
    MR_EXIT_USAGE = 2,
    MR_EXIT_JOBS_FAILED = 3, /* finished, but some jobs failed */
};

/* Prints the error, and returns the exit status that it calls for. */
int mr_cli_report(const mr_error *err);

extern const mr_command mr_command_work, mr_command_batch, mr_command_submit, mr_command_results,
    mr_command_generate, mr_command_tokenize, mr_command_pull, mr_command_bench, mr_command_perplexity;
