/* The flags that name a model, and those that set up the engine for it. */
#pragma once

#include "cli/flags.h"
#include "engine/runtime.h"

/* Two rows of a table of flags, for the mr_kv_types at that offset. */
// clang-format off
#define MR_KV_TYPE_FLAGS(at)                                                                                 \
    {"cache-type-k", "ctk", MR_FLAG_CHOICE, (at) + offsetof(mr_kv_types, keys), MR_KV_TYPE_NAMES,            \
     "how keys are cached: q8_0 takes half the memory, and changes answers (default: f16)", 0, 0},           \
    {"cache-type-v", "ctv", MR_FLAG_CHOICE, (at) + offsetof(mr_kv_types, values), MR_KV_TYPE_NAMES,          \
     "the same for values", 0, 0}
// clang-format on

/* Starts as {0}. */
typedef struct {
    const char *model, *hf_repo, *hf_file, *revision;
    int quant;
} mr_model_flags;

mr_flag_group mr_model_flag_group(mr_model_flags *flags);
bool mr_model_flags_given(const mr_model_flags *flags);

/* The path of a local GGUF file, to release with free(). Downloads and converts first where needed. */
char *mr_model_flags_resolve(const mr_model_flags *flags, mr_error *err);

/* `options` starts as {0}. */
mr_flag_group mr_engine_flag_group(mr_engine_options *options);

/* Each resolves the model, loads it, and says so in the log. The second refuses a model that embeds. */
mr_runtime *mr_cli_load_runtime(const mr_model_flags *flags, const mr_engine_options *options, mr_error *err);
mr_runtime *mr_cli_create_runtime(const mr_model_flags *flags, const mr_engine_options *options,
                                  mr_error *err);
mr_engine *mr_cli_create_engine(const mr_model_flags *flags, const mr_engine_options *options, mr_error *err);
