/* The probe of a core's 8-bit peak. A tier may name a wider instruction than dot_add, or bring its own. */
#pragma once

#include "kernels/vector/vector.h"

#ifndef WIDEST_DOT
#define WIDEST_DOT(sum, codes, quad) dot_add(sum, codes, quad, 0)
#define WIDEST_DOT_PRODUCTS (LANES * MR_WORD)
#endif

#ifndef OWN_SPIN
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
#endif
