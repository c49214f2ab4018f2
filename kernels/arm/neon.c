/* NEON without SDOT: Cortex-A72 (Graviton1, Raspberry Pi 4). */
#include "kernels/arm/neon.h"
#include "kernels/tiers.h"

enum { TILE_ROWS = 4, TILE_VECTORS = 2 };

/* A pair of products fits 16 bits, since activations are never -128. */
MR_INLINE int16x8_t sum_pairs(vbytes codes, vquad quad, int word) {
    int8x16_t inputs = (int8x16_t)splat_int(((vint)quad)[word]), weights = (int8x16_t)codes;
    return vpaddq_s16(vmull_s8(vget_low_s8(weights), vget_low_s8(inputs)), vmull_high_s8(weights, inputs));
}

MR_INLINE vint dot_add(vint sum, vbytes codes, vquad quad, int word) {
    return vpadalq_s16(sum, sum_pairs(codes, quad, word));
}

#include "kernels/vector/many.h"
#include "kernels/vector/tier.h"

DEFINE_TIER(neon);
