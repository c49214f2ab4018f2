#include "engine/model/quantize.h"

#include <float.h>
#include <math.h>

#include "base/alloc.h"
#include "engine/model/quantize_blocks.h"

#define F16_MAX 65504.0F
#define BF16_MAX 0x1.FEp127F

enum { BLOCK = 32 };

void mr_widen(mr_type type, const void *in, size_t count, float *out) {
    if (type == MR_TYPE_F32) {
        memcpy(out, in, count * sizeof *out);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint16_t half = 0;
        memcpy(&half, (const char *)in + i * sizeof half, sizeof half);
        out[i] = type == MR_TYPE_F16 ? mr_f16_to_float(half) : mr_bf16_to_float(half);
    }
}

/* To nearest, ties to even. */
static uint16_t float_to_bf16(float value) {
    uint32_t bits = mr_float_bits(value);
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* f16 d, i8 q[32]: a value is d q. */
static void quantize_q8_0(const float *in, uint8_t *out) {
    float scale = fabsf(extreme(in, BLOCK)) / 127, inverse = reciprocal(scale);
    store_half(out, mr_float_to_f16(scale));
    for (int i = 0; i < BLOCK; i++) out[2 + i] = (uint8_t)(int)roundf(in[i] * inverse);
}

/* f16 d, then byte i with q[i] low and q[i + 16] high: a value is d (q - 8). The extreme gets the level -8,
 * which has no opposite. */
static void quantize_q4_0(const float *in, uint8_t *out) {
    float scale = extreme(in, BLOCK) / -8, inverse = reciprocal(scale);
    store_half(out, mr_float_to_f16(scale));
    for (int i = 0; i < BLOCK / 2; i++) {
        int low = (int)(in[i] * inverse + 8.5F), high = (int)(in[i + BLOCK / 2] * inverse + 8.5F);
        out[2 + i] = (uint8_t)(MR_MIN(low, 15) | MR_MIN(high, 15) << 4);
    }
}

/* u32 with bit i of it the fifth bit of q[i], then the nibbles as in Q4_0. */
static void store_five_bits(const int *levels, uint8_t *out) {
    uint32_t fifth = 0;
    for (int i = 0; i < BLOCK; i++) fifth |= (uint32_t)(levels[i] >> 4) << i;
    memcpy(out, &fifth, sizeof fifth);
    for (int i = 0; i < BLOCK / 2; i++)
        out[4 + i] = (uint8_t)((levels[i] & 15) | (levels[i + BLOCK / 2] & 15) << 4);
}

/* f16 d, then five bits each: a value is d (q - 16). */
static void quantize_q5_0(const float *in, uint8_t *out) {
    float scale = extreme(in, BLOCK) / -16, inverse = reciprocal(scale);
    int levels[BLOCK];
    for (int i = 0; i < BLOCK; i++) levels[i] = MR_MIN((int)(in[i] * inverse + 16.5F), 31);
    store_half(out, mr_float_to_f16(scale));
    store_five_bits(levels, out + 2);
}

/* f16 d, f16 m, then five bits each: a value is d q + m. */
static void quantize_q5_1(const float *in, uint8_t *out) {
    float low = in[0], high = in[0];
    for (int i = 1; i < BLOCK; i++) {
        low = MR_MIN(in[i], low);
        high = MR_MAX(in[i], high);
    }
    float scale = (high - low) / 31, inverse = reciprocal(scale);
    int levels[BLOCK];
    for (int i = 0; i < BLOCK; i++) levels[i] = (int)((in[i] - low) * inverse + 0.5F);
    store_half(out, mr_float_to_f16(scale));
    store_half(out + 2, mr_float_to_f16(low));
    store_five_bits(levels, out + 4);
}

static bool all_within(const float *values, size_t count, float limit) {
    bool within = true;
    for (size_t i = 0; i < count; i++) within &= fabsf(values[i]) <= limit; /* false for NaN */
    return within;
}

bool mr_quantize(mr_type type, const float *in, size_t count, void *out) {
    float limit = type == MR_TYPE_F32 ? FLT_MAX : type == MR_TYPE_BF16 ? BF16_MAX : F16_MAX;
    if (!all_within(in, count, limit)) return false;
    const mr_type_info *info = mr_type_find(type);
    uint8_t *block = out;
    for (size_t i = 0; i < count; i += (size_t)info->block_values, block += info->block_bytes) {
        switch (type) {
        case MR_TYPE_F32: memcpy(block, in + i, sizeof *in); break;
        case MR_TYPE_F16: store_half(block, mr_float_to_f16(in[i])); break;
        case MR_TYPE_BF16: store_half(block, float_to_bf16(in[i])); break;
        case MR_TYPE_Q8_0: quantize_q8_0(in + i, block); break;
        case MR_TYPE_Q4_0: quantize_q4_0(in + i, block); break;
        case MR_TYPE_Q5_0: quantize_q5_0(in + i, block); break;
        case MR_TYPE_Q5_1: quantize_q5_1(in + i, block); break;
        case MR_TYPE_Q4_K: mr_quantize_q4_k(in + i, block); break;
        case MR_TYPE_Q5_K: mr_quantize_q5_k(in + i, block); break;
        case MR_TYPE_Q6_K: mr_quantize_q6_k(in + i, block); break;
        default: return false;
        }
    }
    return true;
}
