/* A weight matrix, packed as layout.h describes. Each row of the file's tensor is one output column. */
#pragma once

#include "kernels/layout.h"

typedef struct {
    mr_type type;
    int depth;     /* inputs: a multiple of 32, and of the type's block */
    int n_columns; /* outputs; the last panel is filled up with zeros */
    size_t panel_bytes;
    uint8_t *data; /* the caller's: mr_matrix_bytes of it, aligned to 64 */
} mr_matrix;

/* A matrix that has no data yet. */
mr_matrix mr_matrix_shape(mr_type type, int depth, int n_columns);
int mr_matrix_panels(const mr_matrix *matrix);
size_t mr_matrix_bytes(const mr_matrix *matrix);

static inline uint8_t *mr_matrix_panel(const mr_matrix *matrix, int panel) {
    return matrix->data + (size_t)panel * matrix->panel_bytes;
}

/* Fills a panel from 32 rows of finite weights, as the file has them. Threads may pack different panels at
 * once. */
void mr_matrix_pack(const mr_matrix *matrix, int panel, const uint8_t *rows);

/* One column's weights as floats: a token's embedding. */
void mr_matrix_column(const mr_matrix *matrix, int column, float *out);

/* A value of a type of floats. */
float mr_float_at(mr_type type, const void *values, size_t index);

/* One group of one column, unpacked. */
typedef struct {
    int16_t weights[MR_GROUP];       /* integers, to be multiplied by their chunk's step */
    float steps[MR_GROUP_CHUNKS];    /* alike throughout a span */
    float minimums[MR_GROUP_CHUNKS]; /* with the centre added back; zeros for a type without them */
} mr_weights;

void mr_weights_unpack(mr_layout layout, const uint8_t *group, int n_inputs, int column, mr_weights *out);
