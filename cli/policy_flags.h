/* The flags that say which jobs a worker answers, and when it gives up. */
#pragma once

#include "cli/engine_flags.h"
#include "worker/policy.h"

/* Starts as {0}. */
typedef struct {
    mr_flag_list aliases;
    bool ignores_model;
    float max_error_rate;
    char **names; /* the policy's */
    size_t n_names;
} mr_policy_flags;

/* Also puts the defaults in `flags`. */
mr_flag_group mr_policy_flag_group(mr_policy_flags *flags);
void mr_policy_flags_free(mr_policy_flags *flags);

/* Call it once. The policy lasts as long as `flags`. */
mr_policy mr_policy_flags_resolve(mr_policy_flags *flags, const mr_model_flags *model);
