/* NEON with SMMLA: Neoverse V1 (Graviton3) and later. It multiplies 2 rows by 2 columns over 8 inputs, which
 * is twice SDOT's work. So for many rows, codes and activations are interleaved in pairs, and in a tile
 * sums[2p + j][v] holds rows 2p and 2p + 1 of columns 2j and 2j + 1 of vector v. A few rows use SDOT. */
#include "kernels/arm/sdot.h"
#include "kernels/tiers.h"

/* 12 sums, their 12 totals, 4 vectors of codes and 3 of activations fill the registers. */
enum { TILE_ROWS = 6, TILE_VECTORS = 2, ROW_UNIT = 2 };

#include "kernels/vector/tile.h"

MR_INLINE vint multiply_pairs(vint sum, vquad rows, vbytes columns) {
    __asm__ volatile("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(rows), "w"(columns));
    return sum;
}

/* The low halves of both, or the high ones. */
MR_INLINE vint join_halves(vint a, vint b, size_t high) {
    return (vint)(high ? vzip2q_s64((int64x2_t)a, (int64x2_t)b) : vzip1q_s64((int64x2_t)a, (int64x2_t)b));
}

MR_INLINE void arrange_codes(vbytes words[2]) {
    int32x4x2_t columns = vzipq_s32((vint)words[0], (vint)words[1]);
    words[0] = (vbytes)columns.val[0];
    words[1] = (vbytes)columns.val[1];
}

MR_INLINE vint arrange_scales(vint scales, size_t row) {
    return join_halves(scales, scales, row);
}

/* Of each quad of a pair of rows, the first row gets both first halves, and the second the others. */
MR_INLINE const int8_t *arrange_rows(const mr_activations *rows, size_t n_rows, mr_activations *scratch) {
    for (size_t at = 0; at < MR_GROUP; at += sizeof(vquad)) {
        UNROLL for (size_t r = 0; r < n_rows; r++) {
            vint first = (vint)load_quad(rows[r & ~1U].codes + at),
                 second = (vint)load_quad(rows[r | 1].codes + at);
            vst1q_s8(scratch[r].codes + at, (vquad)join_halves(first, second, r % 2));
        }
    }
    return (const int8_t *)scratch;
}

MR_INLINE void multiply_quad(size_t n_rows, tile_ints sums, const vbytes *words, const int8_t *inputs) {
    UNROLL for (size_t half = 0; half < 2; half++) {
        UNROLL for (size_t r = 0; r < n_rows; r++) {
            vquad pair = load_quad(inputs + (r / 2 * 2 + half) * sizeof(mr_activations));
            UNROLL for (size_t v = 0; v < TILE_VECTORS; v++) {
                sums[r][v] = multiply_pairs(sums[r][v], pair, words[(2 * half + r % 2) * PANEL_VECTORS + v]);
            }
        }
    }
}

MR_INLINE void restore_rows(size_t n_rows, tile_ints totals) {
    UNROLL for (size_t r = 0; r < n_rows; r += 2) {
        UNROLL for (size_t v = 0; v < TILE_VECTORS; v++) {
            vint left = totals[r][v], right = totals[r + 1][v];
            totals[r][v] = join_halves(left, right, 0);
            totals[r + 1][v] = join_halves(left, right, 1);
        }
    }
}

#define WIDEST_DOT(sum, codes, quad) multiply_pairs(sum, quad, codes)
#define WIDEST_DOT_PRODUCTS 32

#include "kernels/arm/many.h"
#include "kernels/vector/tier.h"

DEFINE_TIER(i8mm);
