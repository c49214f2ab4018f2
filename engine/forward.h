/* The stage that computes on this machine's CPU: the forward pass. A step allocates nothing. */
#pragma once

#include "engine/model/weights.h"
#include "engine/stage.h"
#include "kernels/kernels.h"

typedef enum {
    MR_OP_EMBED,
    MR_OP_QKV,
    MR_OP_ATTENTION,
    MR_OP_ATTENTION_OUT,
    MR_OP_GATE_UP,
    MR_OP_DOWN,
    MR_OP_LOGITS,
    MR_OP_COUNT,
} mr_op;

/* The weights and the pool must outlive the stage. */
mr_stage *mr_forward_create(const mr_model_weights *weights, const mr_kernels *kernels, mr_pool *pool,
                            mr_stage_limits limits, mr_error *err);

/* One token's row, [width], as the first layer takes it. For weights that have the input. */
void mr_forward_embed(const mr_model_weights *weights, int32_t token, int position, float *out);

/* The time spent in each mr_op so far, for a stage that mr_forward_create made. */
const int64_t *mr_forward_times_ns(const mr_stage *stage);
