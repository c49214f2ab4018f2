/* Which tensor of a Hugging Face Llama model becomes which tensor of the GGUF file. */
#pragma once

#include "engine/model/hf_config.h"
#include "engine/model/safetensors.h"

typedef struct {
    const mr_safetensor *source;
    char *name;
    mr_type type;
    /* Q and K: RoPE pairs output i of a head with i + n/2 in the source, and 2i with 2i + 1 in GGUF. */
    bool interleave;
} mr_convert_step;

/* Starts as {0}. */
typedef struct {
    mr_convert_step *steps; /* in the order of the forward pass */
    size_t count, capacity;
} mr_convert_plan;

/* Matrices get `type`, and the one that gives the logits `output_type`, where their rows are whole blocks of
 * it. Fails unless the weights are exactly those that the config calls for. */
bool mr_convert_plan_make(mr_convert_plan *plan, const mr_hf_config *config, const mr_safetensors *weights,
                          mr_type type, mr_type output_type, mr_error *err);
void mr_convert_plan_free(mr_convert_plan *plan);
