/* How work is cut into steps. With one step at a time, each takes all that it can. With several in flight
 * over a chain of stages, a stage waits whenever the step behind it costs more than its own, so steps are
 * kept alike: the generating sequences are dealt evenly among them, and prompts go in small chunks. */
#pragma once

#include "engine/scheduler.h"

typedef struct {
    int rows;       /* from 1 to limits.max_rows */
    int generating; /* how many sequences that generate may be among them: at least 1 */
} mr_quota;

/* For the next step. */
mr_quota mr_pacing_quota(const mr_stage_limits *limits, mr_sequence *const *running, int n_running);
