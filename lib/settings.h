/* A model's name and settings, read through the command line's own tables of flags, so that the two always
 * take the same names and values. */
#pragma once

#include "cli/engine_flags.h"
#include "cli/policy_flags.h"

enum { MR_LIB_FLAG_GROUPS = 4 };

/* Starts as {0}, and is never moved. */
typedef struct {
    mr_model_flags model;
    mr_engine_options engine;
    mr_policy_flags policy;

    mr_flag_group groups[MR_LIB_FLAG_GROUPS];
    char **texts; /* the copies that the flags point into */
    size_t n_texts;
} mr_lib_settings;

/* `given` is NULL, or "NAME=VALUE" texts that end with NULL. Free `settings` whether or not it fails. */
bool mr_lib_settings_read(mr_lib_settings *settings, const char *model, const char *const *given,
                          mr_error *err);
void mr_lib_settings_free(mr_lib_settings *settings);
