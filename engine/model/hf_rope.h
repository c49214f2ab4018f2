/* RoPE as a Hugging Face config sets it. GGUF gives some kinds of scaling as keys, and others as tensors that
 * hold what each pair's angle is divided by. */
#pragma once

#include <jansson.h>

#include "base/error.h"

typedef struct {
    const char *name;
    float divisors[MR_MAX_HEAD_SIZE / 2];
} mr_hf_rope_table;

/* Zero or NULL is a key that the file goes without. */
typedef struct {
    int size; /* how many of a head's values turn */
    double base;
    const char *scaling; /* "linear" or "yarn" */
    double factor;
    int original_context;
    double magnitude;
    mr_hf_rope_table tables[2];
    int n_tables;
} mr_hf_rope;

/* `rope` starts with the default base, and the whole head's size. Only with `is_phi` may a part of the head
 * turn, or LongRoPE scale it. */
bool mr_hf_rope_read(const json_t *config, int context_tokens, bool is_phi, mr_hf_rope *rope, mr_error *err);
