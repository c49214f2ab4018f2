/* A model that is loaded and ready for steps, with every option settled. The engine drives one with its
 * scheduler; measurements drive one directly. */
#pragma once

#include "engine/engine.h"
#include "engine/model/weights.h"
#include "engine/prompter.h"
#include "engine/stage.h"
#include "kernels/kernels.h"

typedef struct {
    const mr_kernels *kernels;
    mr_pool *pool;
    mr_prompter *prompter;
    mr_arch arch;
    mr_model_weights *weights; /* NULL where the stage keeps its own */
    mr_stage *stage;
    mr_stage_limits limits;
    size_t kv_token_bytes;
    bool speculates;
    char fingerprint[17];
} mr_runtime;

mr_runtime *mr_runtime_create(const mr_engine_options *options, mr_error *err);
void mr_runtime_destroy(mr_runtime *runtime);

/* For a caller that makes the stage itself: all but the weights, the stage, limits.n_pages and the
 * fingerprint. With it comes the model's file, which the caller closes. */
mr_runtime *mr_runtime_open(const mr_engine_options *options, mr_gguf **gguf, mr_error *err);
/* From the sum of the hashes of shares that cover the model. */
void mr_runtime_set_fingerprint(mr_runtime *runtime, uint64_t weights_hash);

/* Gives each option its default, and checks them against the model. Only `arch`'s pooling may change. */
bool mr_runtime_settle(mr_arch *arch, const mr_engine_options *options, mr_stage_limits *limits,
                       mr_error *err);

/* The second half of mr_engine_create. The engine takes the runtime, even if it fails to start. */
mr_engine *mr_engine_start(mr_runtime *runtime, mr_error *err);
