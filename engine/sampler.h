/* Picks the next token from a row of logits. The choice depends on the logits, the settings, the seed and
 * the token's position alone. Probabilities become integers, whose sums have no order, and the vocabulary is
 * never sorted. Among equal tokens the lower id wins. */
#pragma once

#include "engine/request.h"
#include "engine/text/grammar.h"
#include "kernels/kernels.h"

typedef struct {
    mr_sampling settings;
    uint64_t seed;
    const int32_t *tokens; /* the prompt, then the output so far */
    int n_prompt, n_tokens;
    const mr_bias *biases;
    size_t n_biases;
    mr_grammar_cursor *cursor; /* if not NULL, only what it allows is picked */
} mr_draw;

/* Whether every seed picks the same token. */
bool mr_sampling_is_greedy(const mr_sampling *settings);

/* Scratch memory for one thread. Each row of logits is padded as mr_logits_stride says. */
typedef struct mr_sampler mr_sampler;

mr_sampler *mr_sampler_create(const mr_kernels *kernels, int vocab_size);
void mr_sampler_destroy(mr_sampler *sampler);

/* MR_NO_TOKEN if the largest logit is not a finite number, or the cursor allows no token. */
int32_t mr_sampler_pick(mr_sampler *sampler, const float *logits, const mr_draw *draw);

/* The model's own distribution. It lasts as long as the logits do. */
typedef struct {
    const float *logits;
    int size;
    double largest, log_sum;
} mr_softmax;

/* False if the largest logit is not a finite number. */
bool mr_sampler_softmax(mr_sampler *sampler, const float *logits, mr_softmax *softmax);

/* Always finite. */
float mr_softmax_logprob(const mr_softmax *softmax, int32_t token);

/* Lists the likeliest tokens, likeliest first. Returns how many: `count`, unless too few are possible. */
int mr_softmax_top(const mr_softmax *softmax, int count, int32_t *tokens);

/* Of one token. The largest logit must be finite. */
float mr_sampler_logprob(mr_sampler *sampler, const float *logits, int32_t token);
