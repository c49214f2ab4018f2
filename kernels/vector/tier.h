/* The last include of a tier's source file: see vector.h. */
#pragma once

#include "kernels/vector/floats.h"
#include "kernels/vector/quantized.h"
#include "kernels/vector/rows.h"

#ifndef WIDEST_DOT
#define WIDEST_DOT(sum, codes, quad) dot_add(sum, codes, quad, 0)
#define WIDEST_DOT_PRODUCTS (LANES * MR_WORD)
#endif

static int64_t spin(int rounds) {
    enum { CHAINS = 12 };
    static const int8_t inputs[16] = {1, 2, 3, 4};
    vint sums[CHAINS] = {0}, codes = splat_int(rounds & 0x0F0F0F0F);
    for (int i = 0; i < rounds; i++) {
        UNROLL for (int chain = 0; chain < CHAINS; chain++) {
            codes = pinned(codes);
            sums[chain] = pinned(WIDEST_DOT(sums[chain], (vbytes)codes, load_quad(inputs)));
        }
    }
    return (int64_t)rounds * CHAINS * WIDEST_DOT_PRODUCTS;
}

#define DEFINE_TIER(name)                                                                                    \
    const mr_kernels mr_kernels_##name = {                                                                   \
        #name,  quantize, multiply_quantized, multiply_floats, rms_norm, silu_gate, maximum, exp_sum,        \
        to_f16, spin}
