#include "engine/embedding.h"

#include <math.h>
#include <string.h>

bool mr_embedding_needs_every_row(const mr_arch *arch) {
    return arch->traits.is_encoder || arch->pooling != MR_POOLING_LAST;
}

void mr_embedding_add(const mr_arch *arch, const mr_span *span, const float *rows, float *pooled) {
    const size_t width = (size_t)arch->width;
    const int end = span->first_position + span->n_rows;
    for (int position = end - span->n_outputs; position < end; position++, rows += width) {
        if (position == 0 || arch->pooling == MR_POOLING_LAST) {
            memcpy(pooled, rows, width * sizeof *rows);
        } else if (arch->pooling == MR_POOLING_MEAN) { /* the sum has the mean's direction */
            for (size_t i = 0; i < width; i++) pooled[i] += rows[i];
        }
    }
}

bool mr_embedding_finish(const mr_arch *arch, float *pooled) {
    double squares = 0;
    for (int i = 0; i < arch->width; i++) squares += (double)pooled[i] * pooled[i];
    const double scale = squares > 0 ? 1 / sqrt(squares) : 0;
    for (int i = 0; i < arch->width; i++) pooled[i] = (float)(pooled[i] * scale);
    return isfinite(squares);
}
