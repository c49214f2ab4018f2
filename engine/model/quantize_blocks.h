/* What the files of quantize.h share. */
#pragma once

#include <float.h>
#include <math.h>

#include "kernels/half.h"

/* Each takes 256 values, which a half could hold. */
void mr_quantize_q4_k(const float *in, uint8_t *out);
void mr_quantize_q5_k(const float *in, uint8_t *out);
void mr_quantize_q6_k(const float *in, uint8_t *out);

static inline void store_half(uint8_t *out, uint16_t half) {
    memcpy(out, &half, sizeof half);
}

/* For the unit of a block's scales. That of small weights is subnormal, and rounding it down would clip them.
 */
static inline uint16_t half_at_least(float value) {
    uint16_t half = mr_float_to_f16(value);
    return (uint16_t)(half + (mr_f16_to_float(half) < value));
}

/* The first value of the largest magnitude, with its sign. */
static inline float extreme(const float *values, int count) {
    float found = 0;
    for (int i = 0; i < count; i++) {
        if (fabsf(values[i]) > fabsf(found)) found = values[i];
    }
    return found;
}

/* A scale whose reciprocal would overflow is zero as a half anyway. */
static inline float reciprocal(float scale) {
    return fabsf(scale) < FLT_MIN ? 0 : 1 / scale;
}
