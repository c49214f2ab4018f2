#include "engine/model/quantize.h"

#include <float.h>
#include <math.h>

#include "base/alloc.h"
#include "kernels/half.h"

#define F16_MAX 65504.0F
#define BF16_MAX 0x1.FEp127F

enum { BLOCK = 32, SUPER_BLOCK = 256, GROUP = 16, GROUPS = SUPER_BLOCK / GROUP };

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

static void store_half(uint8_t *out, uint16_t half) {
    memcpy(out, &half, sizeof half);
}

/* To nearest, ties to even. */
static uint16_t float_to_bf16(float value) {
    uint32_t bits = mr_float_bits(value);
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* The first value of the largest magnitude, with its sign. */
static float extreme(const float *values, int count) {
    float found = 0;
    for (int i = 0; i < count; i++) {
        if (fabsf(values[i]) > fabsf(found)) found = values[i];
    }
    return found;
}

/* A scale whose reciprocal would overflow is zero as a half anyway. */
static float reciprocal(float scale) {
    return fabsf(scale) < FLT_MIN ? 0 : 1 / scale;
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

/* ---- Q6_K: u8 low[128], u8 high[64], i8 s[16], f16 d. Value i is d s[i / 16] (q - 32) ---- */

/* The nearest level from -32 to 31. */
static int level(float value, float inverse) {
    float shifted = value * inverse + 32.5F;
    return (int)MR_MAX(MR_MIN(shifted, 63.0F), 0.0F) - 32;
}

static float group_error(const float *in, float scale) {
    float inverse = reciprocal(scale), sum = 0;
    for (int i = 0; i < GROUP; i++) {
        float error = in[i] - scale * (float)level(in[i], inverse);
        sum += error * error;
    }
    return sum;
}

/* With only 16 values to a scale, a slightly coarser grid often happens to fit them better than the finest
 * one. Returns the best of the multiples of `unit` around `finest`. */
static int choose_multiple(const float *in, float finest, float unit) {
    enum { FINER = 2, COARSER = 12 };
    int start = (int)MR_MIN(fabsf(finest * reciprocal(unit)), 127.0F), best = 0;
    float least = INFINITY;
    for (int size = MR_MAX(start - FINER, 0); size <= MR_MIN(start + COARSER, 127); size++) {
        int multiple = finest < 0 ? -size : size;
        float error = group_error(in, unit * (float)multiple);
        if (error < least) {
            least = error;
            best = multiple;
        }
    }
    return best;
}

static void quantize_q6_k(const float *in, uint8_t *out) {
    uint8_t *low = out, *high = out + 128, *multiples = out + 192, *unit_at = out + 208;
    float finest[GROUPS];
    for (size_t g = 0; g < GROUPS; g++) finest[g] = extreme(in + g * GROUP, GROUP) / -32;

    /* The half is rounded up, because the unit of small weights is subnormal, and rounding it down would clip
     * them. 120 leaves the largest group room to be coarser. */
    float wanted = fabsf(extreme(finest, GROUPS)) / 120;
    uint16_t half = mr_float_to_f16(wanted);
    if (mr_f16_to_float(half) < wanted) half++;
    float unit = mr_f16_to_float(half);
    store_half(unit_at, half);

    memset(out, 0, 192);
    for (size_t g = 0; g < GROUPS; g++) {
        int multiple = choose_multiple(in + g * GROUP, finest[g], unit);
        float inverse = reciprocal(unit * (float)multiple);
        multiples[g] = (uint8_t)multiple;
        for (size_t i = g * GROUP; i < (g + 1) * GROUP; i++) {
            size_t side = i / 128, quarter = i / 32 % 4, lane = i % 32;
            int q = level(in[i], inverse) + 32;
            low[64 * side + 32 * (quarter % 2) + lane] |= (uint8_t)((q & 15) << 4 * (quarter / 2));
            high[32 * side + lane] |= (uint8_t)((q >> 4) << 2 * quarter);
        }
    }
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
        case MR_TYPE_Q6_K: quantize_q6_k(in + i, block); break;
        default: return false;
        }
    }
    return true;
}
