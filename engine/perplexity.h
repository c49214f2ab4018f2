/* How well a model predicts a text, measured as llama.cpp's llama-perplexity does. The text is cut into
 * chunks of the context's size, and a remainder is left out. Each chunk starts afresh, with BOS in place of
 * its first token where the model wants one, and its first tokens serve only as context. */
#pragma once

#include "engine/runtime.h"

typedef struct {
    int first_scored; /* the first position of a chunk whose prediction counts */
    int n_chunks;
    /* Optional: sees each scored position's logits, without their padding. False ends the run. */
    bool (*on_logits)(void *context, const float *logits, int vocab_size, mr_error *err);
    void *context;
} mr_perplexity_options;

typedef struct {
    int64_t n_scored;
    double perplexity, standard_error;
} mr_perplexity;

/* `tokens` hold all of the chunks, and the runtime's limits allow logits for every row of a step. */
bool mr_perplexity_measure(mr_runtime *runtime, const int32_t *tokens, const mr_perplexity_options *options,
                           mr_perplexity *out, mr_error *err);
