#include "engine/pacing.h"

#include "base/alloc.h"

/* With this many rows, reading and unpacking the weights is a small part of a step. */
enum { EFFICIENT_ROWS = 96, MIN_PROMPT_ROWS = 48 };

mr_quota mr_pacing_quota(const mr_stage_limits *limits, mr_sequence *const *running, int n_running) {
    if (limits->lookahead == 0) return (mr_quota){limits->max_rows, limits->max_outputs};
    int n_generating = 0;
    for (int i = 0; i < n_running; i++) n_generating += running[i]->generating;
    const int share = MR_MAX(1, MR_CEIL_DIV(n_generating, limits->lookahead + 1));
    return (mr_quota){MR_MIN(limits->max_rows, MR_MAX(EFFICIENT_ROWS, share + MIN_PROMPT_ROWS)), share};
}
