/* Checks every job of a file as a worker would, and answers none. */
#pragma once

#include <stdio.h>

#include "engine/prompt.h"
#include "worker/client/input/job_file.h"
#include "worker/client/trial.h"
#include "worker/policy.h"

/* What there is to check with besides the file. */
typedef struct {
    mr_prompt_maker maker;
    mr_policy policy;
    mr_trial *trial; /* is offered each sound job */
} mr_dry_run_model;

typedef struct {
    int64_t jobs, failing, repeated_ids;
    int64_t prompt_tokens, longest_prompt, most_generated_tokens; /* of the sound jobs, if there is a model */
} mr_dry_run_counts;

/* `model` may be NULL. Prints a line to `report` for each of the first problems. */
bool mr_dry_run(mr_job_file *file, const mr_dry_run_model *model, FILE *report, mr_dry_run_counts *counts,
                mr_error *err);
