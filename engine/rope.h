/* Rotary position embedding. A position's turns are [cosines][sines], one of each for a pair of values, and
 * then the same again where layers with a window have a RoPE of their own. */
#pragma once

#include "engine/model/weights.h"

typedef struct {
    int n_pairs; /* 0 where nothing turns */
    int n_sets;
    bool halves;
    double magnitude;
    double frequencies[2][MR_MAX_HEAD_SIZE / 2];
} mr_rope;

/* `context_tokens` chooses between LongRoPE's two sets of divisors, for every job alike. */
void mr_rope_init(mr_rope *rope, const mr_model_weights *weights, int context_tokens);

int mr_rope_turns_size(const mr_rope *rope);
void mr_rope_turns(const mr_rope *rope, int position, float *turns);
void mr_rope_apply(const mr_rope *rope, const float *turns, bool has_window, float *head);
