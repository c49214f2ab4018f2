/* Which tensor of a Hugging Face model becomes which tensor of the GGUF file, and how it changes. */
#pragma once

#include "engine/model/hf_config.h"
#include "engine/model/safetensors.h"

typedef struct {
    char *name;                  /* in GGUF */
    int64_t rows, columns;       /* as written; a vector has one row */
    const mr_safetensor *source; /* NULL where `values` holds the tensor */
    float *values;               /* computed from the config */
    /* Not 0 for Llama's Q and K, whose heads have this many rows (or values, in a bias): RoPE pairs output i
     * of a head with i + n/2 in the source, and 2i with 2i + 1 in GGUF. */
    int head_size;
    bool transpose; /* the source is columns by rows */
    float add;      /* to every value */
} mr_convert_step;

/* Starts as {0}. */
typedef struct {
    mr_convert_step *steps; /* in the order of the forward pass */
    size_t count, capacity;
} mr_convert_plan;

/* Fails unless the weights are exactly those that the config calls for. */
bool mr_convert_plan_make(mr_convert_plan *plan, const mr_hf_config *config, const mr_safetensors *weights,
                          mr_error *err);
void mr_convert_plan_free(mr_convert_plan *plan);
