/* Attention over a stage's KV. Scores and their weighted sum are plain matrix products with its panels.
 *
 * Each score is one chain of FMAs over the head, and each output one chain over positions in order. A masked
 * position has weight 0 and a finite value, so it adds exactly nothing: a prompt in any chunks, decoding,
 * and a cached prefix all give the same bits. Neighbouring rows that read the same page, from one job or
 * from many, and all the query heads of a KV head, go through it in one product. */
#pragma once

#include "engine/kv.h"
#include "engine/multiply.h"
#include "engine/rope.h"

/* Where a row of the step stands. */
typedef struct {
    int position;
    int end; /* it sees the positions before this one, or a window of the last of them */
    const int32_t *pages;
    const float *turns; /* RoPE's, for the position */
} mr_place;

typedef struct mr_attention mr_attention;

mr_attention *mr_attention_create(const mr_kernels *kernels, mr_pool *pool, const mr_model_weights *weights,
                                  const mr_rope *rope, mr_stage_limits limits, mr_error *err);
void mr_attention_destroy(mr_attention *attention);

/* Stores whole heads of some rows; keys are normed and rotated on the way. Threads may store different blocks
 * at once.
 */
void mr_attention_store(const mr_attention *attention, int layer, mr_kv_half half, const mr_place *places,
                        mr_rows from, mr_block block);

/* Makes the copies that the step's spans ask for, in their order, once the layer's rows are stored. */
void mr_attention_copy(const mr_attention *attention, int layer, const mr_step *step);

/* Replaces each row of queries, not yet normed or rotated, by what it attends to. */
void mr_attention_run(mr_attention *attention, int layer, const mr_place *places, mr_rows queries,
                      int n_rows);
