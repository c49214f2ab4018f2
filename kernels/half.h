/* 16-bit floats in plain C. Rounding is to nearest, ties to even, as F16C and NEON do it. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline float mr_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t mr_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float mr_bf16_to_float(uint16_t half) {
    return mr_float_from_bits((uint32_t)half << 16);
}

static inline float mr_f16_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7FFF;
    if (rest >= 0x7C00) return mr_float_from_bits(sign | 0x7F800000 | rest << 13);
    if (rest >= 0x0400) return mr_float_from_bits(sign | ((rest << 13) + ((127 - 15) << 23)));
    return mr_float_from_bits(sign | mr_float_bits((float)rest * 0x1p-24F));
}

static inline uint16_t mr_float_to_f16(float value) {
    uint32_t sign = mr_float_bits(value) >> 16 & 0x8000, rest = mr_float_bits(value) & 0x7FFFFFFF;
    if (rest > 0x7F800000) return (uint16_t)(sign | 0x7E00);
    if (rest >= mr_float_bits(65520.0F)) return (uint16_t)(sign | 0x7C00);
    if (rest < mr_float_bits(0x1p-14F)) { /* the last place of 0.5 is the subnormals' step, 2^-24 */
        return (uint16_t)(sign | (mr_float_bits(mr_float_from_bits(rest) + 0.5F) - mr_float_bits(0.5F)));
    }
    rest += 0xFFF + (rest >> 13 & 1);
    return (uint16_t)(sign | (rest - ((127 - 15) << 23)) >> 13);
}
