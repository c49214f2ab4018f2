/* The weights of a run of layers, packed for the kernels. What an architecture lacks is NULL or empty. */
#pragma once

#include "base/pool.h"
#include "engine/model/arch.h"
#include "kernels/matrix.h"

typedef struct {
    mr_matrix matrix;
    const float *bias; /* NULL for none; padded to whole panels */
} mr_linear;

/* A layer norm if it has a bias, and else an RMS norm. */
typedef struct {
    const float *weight, *bias;
} mr_norm;

typedef struct {
    mr_norm attention_norm, ffn_norm;         /* of each branch's input */
    mr_norm attention_out_norm, ffn_out_norm; /* of its output */
    mr_norm query_norm, key_norm;             /* of each head */
    mr_linear query, key, value, attention_out;
    mr_linear gate, up, down;
} mr_layer;

/* What one stage holds of a model. */
typedef struct {
    int first_layer, n_layers;
    bool has_input;  /* what turns tokens into the first layer's rows */
    bool has_output; /* what follows the last layer */
} mr_share;

typedef struct {
    mr_arch arch;
    int first_layer, n_layers;
    bool has_input, has_output;
    mr_layer *layers;                           /* from first_layer */
    const float *rope_divisors, *long_divisors; /* one for each pair; see arch.rope.has_long */

    /* With has_input. */
    mr_linear embeddings;
    const float *positions;  /* [context_tokens][width] */
    const float *token_type; /* [width]: the first, which every token of a single text has */

    /* With has_output. A model that pools has no use for `output`. */
    mr_norm output_norm;
    mr_linear output;

    uint64_t hash; /* of the file's bytes; those of shares that cover a model add up to the model's */
    uint8_t *memory;
    size_t memory_bytes;
} mr_model_weights;

/* Checks every tensor of the file against `arch`, and refuses one that the forward pass would not use,
 * or whose values are not all finite. */
mr_model_weights *mr_model_weights_load_share(const mr_gguf *gguf, const mr_arch *arch, mr_share share,
                                              mr_pool *pool, mr_error *err);
/* The same for a run of layers, with each end of the model that it touches. */
mr_model_weights *mr_model_weights_load(const mr_gguf *gguf, const mr_arch *arch, int first_layer,
                                        int n_layers, mr_pool *pool, mr_error *err);
void mr_model_weights_destroy(mr_model_weights *weights);

/* Makes the same checks of shapes, reads nothing, and tells the memory that loading would take. `used` is
 * NULL, or has a place for each tensor of the file, and gets true for those that loading would read. */
bool mr_model_weights_survey(const mr_gguf *gguf, const mr_arch *arch, mr_share share, bool *used,
                             uint64_t *memory_bytes, mr_error *err);
