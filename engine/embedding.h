/* A text's rows, pooled into its embedding. Rows are added in the order of their positions, so how steps cut
 * the text changes no bit. */
#pragma once

#include "engine/model/arch.h"
#include "engine/stage.h"

/* Whether all of a text's rows are outputs, rather than its last alone. */
bool mr_embedding_needs_every_row(const mr_arch *arch);

/* Takes a span's outputs into `pooled`, [width]. Position 0 starts afresh: a text may be computed again. */
void mr_embedding_add(const mr_arch *arch, const mr_span *span, const float *rows, float *pooled);

/* Scales it to length 1, unless it is all zeros. False if it is not finite. */
bool mr_embedding_finish(const mr_arch *arch, float *pooled);
