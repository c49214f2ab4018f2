/* A model's architecture and shape, as its GGUF file gives them. Plain data. */
#pragma once

#include "engine/model/gguf.h"

typedef struct {
    const char *name;
    int n_layers;
    int width, ffn_width;
    int n_heads, n_kv_heads, head_size;
    int vocab_size;
    int context_tokens; /* what it was trained for */
    float norm_epsilon;
    int rope_size;    /* how many of a head's values rotate */
    bool rope_halves; /* a pair is (i, i + rope_size / 2), not (2i, 2i + 1) */
    double rope_base;
    double rope_slowdown; /* linear scaling: positions are divided by it */
} mr_arch;

/* Refuses, by name, an architecture or a setting that the forward pass does not implement. */
bool mr_arch_read(const mr_gguf *gguf, mr_arch *arch, mr_error *err);

uint64_t mr_arch_hash(const mr_arch *arch);
