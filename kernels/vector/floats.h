/* The product with a panel of floats: unquantized weights, and both halves of attention. */
#pragma once

#include "kernels/vector/vector.h"

MR_INLINE size_t float_bytes(mr_type type) {
    return type == MR_TYPE_F32 ? sizeof(float) : sizeof(uint16_t);
}

MR_INLINE vfloat load_weights(mr_type type, const void *panel, size_t index) {
    if (type == MR_TYPE_F32) return load((const float *)panel + index);
    const uint16_t *halves = (const uint16_t *)panel + index;
    return type == MR_TYPE_F16 ? load_f16(halves) : load_bf16(halves);
}

MR_INLINE void float_tile(mr_type type, size_t n_rows, size_t n_vectors, const mr_float_product *product,
                          size_t first_row, size_t first_column) {
    const size_t row_stride = product->row_stride, out_stride = product->out_stride;
    const float *rows = product->rows + first_row * row_stride;
    float *out = product->out + first_row * out_stride + first_column;
    const char *next = first_row == 0 ? product->next_panel : product->panel;

    vfloat sums[FLOAT_TILE_ROWS][PANEL_VECTORS];
    UNROLL for (size_t r = 0; r < n_rows; r++) {
        UNROLL for (size_t v = 0; v < n_vectors; v++) {
            sums[r][v] = product->resume ? load(out + r * out_stride + v * LANES) : splat(0);
        }
    }
    for (size_t i = 0; i < (size_t)product->depth; i++) {
        size_t index = i * MR_PANEL + first_column;
        __builtin_prefetch(next + index * float_bytes(type));
        vfloat weights[PANEL_VECTORS];
        UNROLL for (size_t v = 0; v < n_vectors; v++) weights[v] =
            load_weights(type, product->panel, index + v * LANES);
        UNROLL for (size_t r = 0; r < n_rows; r++) {
            vfloat x = splat(rows[r * row_stride + i]);
            UNROLL for (size_t v = 0; v < n_vectors; v++) sums[r][v] = fused(weights[v], x, sums[r][v]);
        }
    }
    UNROLL for (size_t r = 0; r < n_rows; r++) {
        UNROLL for (size_t v = 0; v < n_vectors; v++) store(out + r * out_stride + v * LANES, sums[r][v]);
    }
}

/* Few rows take a tile twice as wide, to have enough chains to cover an FMA's latency. */
MR_INLINE void float_rows(mr_type type, size_t n_rows, const mr_float_product *product, size_t first_row) {
    const size_t wanted = 2 * n_rows < FLOAT_TILE_ROWS ? 2 * FLOAT_TILE_VECTORS : FLOAT_TILE_VECTORS;
    const size_t n_vectors = MR_MIN(wanted, PANEL_VECTORS);
    for (size_t column = 0; column < MR_PANEL; column += n_vectors * LANES) {
        float_tile(type, n_rows, n_vectors, product, first_row, column);
    }
}

MR_INLINE void float_panel(mr_type type, mr_float_product product) {
    for (size_t row = 0, n_rows; row < (size_t)product.n_rows; row += n_rows) {
        size_t left = (size_t)product.n_rows - row; /* the last two tiles share what is left evenly */
        n_rows = left <= FLOAT_TILE_ROWS ? left : MR_MIN((left + 1) / 2, FLOAT_TILE_ROWS);
        UNROLL for (size_t n = 1; n <= FLOAT_TILE_ROWS; n++) {
            if (n == n_rows) float_rows(type, n, &product, row);
        }
    }
}

static void widen(float *out, const mr_byte_square *square, bool scales_columns, const void *next) {
    float scales[MR_PANEL];
    UNROLL for (size_t at = 0; at < MR_PANEL; at += LANES) store(scales + at, load_f16(square->scales + at));
    for (size_t row = 0; row < MR_PANEL; row++, out += MR_PANEL) {
        __builtin_prefetch((const char *)next + row * (sizeof *square / MR_PANEL));
        const vfloat row_scale = splat(scales[row]);
        if (scales_columns) {
            UNROLL for (size_t at = 0; at < MR_PANEL; at += LANES)
                store(out + at, to_float(load_i8(square->codes[row] + at)) * load(scales + at));
        } else {
            UNROLL for (size_t at = 0; at < MR_PANEL; at += LANES)
                store(out + at, to_float(load_i8(square->codes[row] + at)) * row_scale);
        }
    }
}

static void multiply_floats(const mr_float_product *product) {
    switch (product->type) {
    case MR_TYPE_F16: float_panel(MR_TYPE_F16, *product); break;
    case MR_TYPE_BF16: float_panel(MR_TYPE_BF16, *product); break;
    default: float_panel(MR_TYPE_F32, *product); break;
    }
}
