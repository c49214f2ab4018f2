/* The dot product of the tiers that have SDOT. It is assembly because gcc, given the intrinsic, moves sums
 * from register to register inside the tile, on the pipes that the products need. */
#pragma once

#include "kernels/arm/neon.h"

#define SDOT(lane)                                                                                           \
    __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sum) : "w"(codes), "w"(quad))

MR_INLINE vint dot_add(vint sum, vbytes codes, vquad quad, int word) {
    switch (word) {
    case 0: SDOT(0); break;
    case 1: SDOT(1); break;
    case 2: SDOT(2); break;
    default: SDOT(3); break;
    }
    return sum;
}
