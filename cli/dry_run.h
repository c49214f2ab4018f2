/* --dry-run, which prints its findings on standard output. */
#pragma once

#include "engine/runtime.h"
#include "worker/client/input/job_file.h"
#include "worker/policy.h"

/* Takes `runtime`. With none, and no policy, it checks all that needs no model. Returns the exit status. */
int mr_cli_dry_run(mr_job_file *file, mr_runtime *runtime, const mr_policy *policy);
