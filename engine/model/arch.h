/* A model's architecture and shape, as its GGUF file gives them. Plain data.
 *
 * There is one forward pass, and an architecture is a few choices within it:
 *
 *     x = embedding(token) [+ embedding(position)]
 *     each layer:   x += attention(norm(x))
 *                   x += down(activation(gate(norm(x))) * up(norm(x)))
 *     logits = output(norm(x)), or an embedding = pool(norm(x)) */
#pragma once

#include "engine/model/gguf.h"

typedef enum { MR_NO_ACTIVATION, MR_SILU, MR_GELU_TANH, MR_GELU_ERF } mr_activation;

/* How a text's rows become its embedding. These are GGUF's numbers. */
typedef enum { MR_POOLING_NONE, MR_POOLING_MEAN, MR_POOLING_CLS, MR_POOLING_LAST } mr_pooling;
#define MR_POOLING_NAMES "model|mean|cls|last"

typedef enum {
    MR_ROPE_NEIGHBOURS, /* values 2i and 2i + 1 of a head turn together */
    MR_ROPE_HALVES,     /* i and i + rope.size / 2 do */
    MR_POSITION_TABLE,  /* learned, and added to the token's embedding: nothing turns */
} mr_position_kind;

/* What a file does not say: all models of one architecture share it. */
typedef struct {
    mr_position_kind positions;
    mr_activation activation;
    bool ungated;      /* x += down(activation(up(norm(x)))) */
    bool fused_gate;   /* ffn_up holds the gate's rows, then its own */
    bool layer_norms;  /* norms centre their row and have a bias, where others only scale it */
    bool head_norms;   /* each query and key is normed before it turns */
    bool branch_norms; /* x += norm(branch) */
    bool scaled_input; /* a token's embedding is multiplied by the root of the width */
    /* Every token sees the whole text, and each norm replaces x. That is BERT's norm after each sum, taken
     * as the start of what follows it. */
    bool is_encoder;
    bool has_window; /* attention.sliding_window counts; other architectures' files may hold an unused one */
    int window_period; /* each layer of this many sees everything, and the rest have their own RoPE; or 0 */
} mr_traits;

typedef struct {
    int size; /* how many of a head's values turn */
    double base;
    double slowdown; /* positions are divided by it: all pairs' or, with YaRN, the slow pairs' */
    bool yarn;
    int original_context; /* what the model knew before it was stretched */
    bool has_long;        /* a context beyond that has divisors of its own */
    double magnitude;     /* of the sines and cosines */
    double local_base;    /* see window_period */
} mr_rope_settings;

typedef struct {
    const char *name;
    mr_traits traits;
    int n_layers;
    int width, ffn_width;
    int n_heads, n_kv_heads, head_size;
    int vocab_size;
    int context_tokens; /* what it was trained for */
    int window;         /* the positions that a token sees, its own included; 0 for all */
    float norm_epsilon, score_scale;
    mr_rope_settings rope;
    mr_pooling pooling; /* a model with one gives embeddings, and any other gives logits */
} mr_arch;

/* NULL for an architecture that we do not know. */
const mr_traits *mr_arch_traits(const char *name);

/* Refuses, by name, an architecture or a setting that the forward pass does not implement. */
bool mr_arch_read(const mr_gguf *gguf, mr_arch *arch, mr_error *err);

/* One layer's `window`. */
int mr_arch_window(const mr_arch *arch, int layer);

/* Scores are divided by the root of this. GGUF has no key for it. */
int mr_arch_score_divisor(const char *name, int n_layers, int width, int n_heads, int head_size);

uint64_t mr_arch_hash(const mr_arch *arch);

/* "none", "mean", "cls" or "last". */
const char *mr_pooling_name(mr_pooling pooling);
