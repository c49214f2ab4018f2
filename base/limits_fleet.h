/* Limits of the worker, each with its reason. */
#pragma once

/* Jobs that were running when a worker crashed, and are not answered since. Each job that starts is looked
 * for among them. One crash adds at most twice --parallel. */
#define MR_MAX_SUSPECTS 16384
/* Crashes with no other job running, after which a job is given up. One could be the machine's fault. */
#define MR_MAX_CRASHES_ALONE 2
/* The latest jobs that --max-error-rate looks at, so that a good start cannot hide a run that goes wrong. */
#define MR_MAX_ERROR_WINDOW_JOBS 1000
