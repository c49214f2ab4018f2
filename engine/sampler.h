/* Picks the next token from a row of logits. The choice depends on the logits, the settings, the seed and
 * the token's position alone. Probabilities become integers, whose sums have no order, and the vocabulary is
 * never sorted. Among equal tokens the lower id wins. */
#pragma once

#include "engine/request.h"
#include "kernels/kernels.h"

typedef struct {
    mr_sampling settings;
    uint64_t seed;
    const int32_t *tokens; /* the prompt, then the output so far */
    int n_prompt, n_tokens;
    bool wants_logprob;
} mr_draw;

typedef struct {
    int32_t token;
    float logprob;
} mr_sample;

/* Scratch memory for one thread. */
typedef struct mr_sampler mr_sampler;

mr_sampler *mr_sampler_create(const mr_kernels *kernels, int vocab_size);
void mr_sampler_destroy(mr_sampler *sampler);

/* `logits` is padded as mr_logits_stride says. False if the largest is not a finite number. */
bool mr_sampler_pick(mr_sampler *sampler, const float *logits, const mr_draw *draw, mr_sample *sample);

/* From the logits as they are. The largest must be finite. */
float mr_sampler_logprob(mr_sampler *sampler, const float *logits, int32_t token);
