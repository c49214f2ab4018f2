/* Q6_K: u8 low[128], u8 high[64], i8 s[16], f16 d. Value i is d s[i / 16] (q - 32). */
#include "base/alloc.h"
#include "engine/model/quantize_blocks.h"

enum { GROUP = 16, GROUPS = 16 };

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

void mr_quantize_q6_k(const float *in, uint8_t *out) {
    uint8_t *low = out, *high = out + 128, *multiples = out + 192, *unit_at = out + 208;
    float finest[GROUPS];
    for (size_t g = 0; g < GROUPS; g++) finest[g] = extreme(in + g * GROUP, GROUP) / -32;

    /* 120 leaves the largest group room to be coarser. */
    uint16_t half = half_at_least(fabsf(extreme(finest, GROUPS)) / 120);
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
