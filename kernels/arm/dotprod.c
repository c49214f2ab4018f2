/* NEON with SDOT: Neoverse N1 (Graviton2) and later. SDOT takes words and rows as they are. */
#include "kernels/arm/sdot.h"
#include "kernels/tiers.h"

/* 12 sums, their 12 totals, 6 quads of activations and 2 vectors of codes fill the registers. */
enum { TILE_ROWS = 6, TILE_VECTORS = 2, ROW_UNIT = 1 };

#include "kernels/vector/tile.h"

MR_INLINE void arrange_codes(const vbytes words[2]) {
    (void)words;
}

MR_INLINE vint arrange_scales(vint scales, size_t row) {
    (void)row;
    return scales;
}

MR_INLINE const int8_t *arrange_rows(const mr_activations *rows, size_t n_rows, mr_activations *scratch) {
    (void)n_rows, (void)scratch;
    return (const int8_t *)rows;
}

MR_INLINE void multiply_quad(size_t n_rows, tile_ints sums, const vbytes *words, const int8_t *inputs) {
    UNROLL for (int word = 0; word < 4; word++) {
        UNROLL for (size_t r = 0; r < n_rows; r++) {
            vquad quad = load_quad(inputs + r * sizeof(mr_activations));
            UNROLL for (size_t v = 0; v < TILE_VECTORS; v++) sums[r][v] =
                dot_add(sums[r][v], words[(size_t)word * PANEL_VECTORS + v], quad, word);
        }
    }
}

MR_INLINE void restore_rows(size_t n_rows, tile_ints totals) {
    (void)n_rows, (void)totals;
}

#include "kernels/arm/many.h"
#include "kernels/vector/tier.h"

DEFINE_TIER(dotprod);
