/* The dot product of the tiers that have SDOT. */
#pragma once

#include "kernels/arm/neon.h"

MR_INLINE vint dot_add(vint sum, vbytes codes, vquad quad, int word) {
    switch (word) { /* the instruction wants its lane as a literal */
    case 0: return vdotq_laneq_s32(sum, (int8x16_t)codes, quad, 0);
    case 1: return vdotq_laneq_s32(sum, (int8x16_t)codes, quad, 1);
    case 2: return vdotq_laneq_s32(sum, (int8x16_t)codes, quad, 2);
    default: return vdotq_laneq_s32(sum, (int8x16_t)codes, quad, 3);
    }
}
