/* Rotary position embedding. A position's turns are [cosines][sines], one of each for a pair of values. */
#pragma once

#include "engine/model/weights.h"

typedef struct {
    int n_pairs;
    bool halves;
    double frequencies[MR_MAX_HEAD_SIZE / 2];
} mr_rope;

void mr_rope_init(mr_rope *rope, const mr_model_weights *weights);
void mr_rope_turns(const mr_rope *rope, int position, float *turns);
void mr_rope_apply(const mr_rope *rope, const float *turns, float *head);
