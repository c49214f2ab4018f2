/* Matrix products on the compute threads. Threads split the outputs, never a sum, so neither their number
 * nor the number of rows changes a bit. */
#pragma once

#include "engine/model/weights.h"
#include "kernels/kernels.h"

#define MR_MAX_PRODUCTS 3

typedef struct {
    float *data;
    size_t stride; /* a whole number of panels */
} mr_rows;

static inline float *mr_row(mr_rows rows, int row) {
    return rows.data + (size_t)row * rows.stride;
}

typedef struct {
    int first_row, n_rows, first_column, n_columns;
} mr_block;

/* out = activation(linear(x)), or activation(gate(x)) * linear(x). SiLU is only ever a gate's. */
typedef struct {
    const mr_linear *linear, *gate;
    mr_rows out;
    mr_activation activation;
    bool add; /* to what `out` holds */

    /* Optional: called for each block of `out` by the thread that wrote it, which saves a barrier. A block
     * is cut only at multiples of `column_unit`. */
    void (*finish)(void *context, mr_block block);
    void *context;
    int column_unit;
} mr_product;

/* x, or norm(x) if `norm` is given. In an encoder, that also replaces x. */
typedef struct {
    mr_rows x;
    int n_rows;
    const mr_norm *norm;
} mr_input;

/* `out` may be `x`. */
void mr_normalize(const mr_kernels *kernels, const mr_norm *norm, float epsilon, const float *x, int n,
                  float *out);

typedef struct mr_multiplier mr_multiplier;

mr_multiplier *mr_multiplier_create(const mr_kernels *kernels, mr_pool *pool, const mr_arch *arch,
                                    int max_rows, mr_error *err);
void mr_multiplier_destroy(mr_multiplier *multiplier);

/* Up to MR_MAX_PRODUCTS matrices, gates included, over one input: one run of the pool prepares the
 * input, and one more does all of the products. */
void mr_multiply(mr_multiplier *multiplier, mr_input input, const mr_product *products, int n_products);
