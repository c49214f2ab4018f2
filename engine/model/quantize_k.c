/* Q4_K and Q5_K. A block is 8 groups of 32 values, each on a grid of its own:
 *
 *     value = step q - depth        step = d s,  depth = dmin m
 *
 * where q has 4 or 5 bits, s and m have 6, and the halves d and dmin serve the whole block. We first look for
 * the best grid of each group as if steps and depths were real numbers, then take the units from the largest
 * of them, and then try the pairs of s and m around each group's ideal.
 *
 * The groups lie side by side in every array. So the compiler can work on several at once, while each
 * group's sums keep their order, and the bytes are the same with any vector width. */
#include "base/alloc.h"
#include "engine/model/quantize_blocks.h"

enum { GROUPS = 8, GROUP = 32, TOP_MULTIPLE = 63 };

/* An error in a large weight costs a model more than the same error in a small one. A value of its group's
 * root mean square counts this much more than a zero. */
#ifndef EMPHASIS
#define EMPHASIS 0.5F
#endif

typedef struct {
    float values[GROUP][GROUPS], weights[GROUP][GROUPS];
    float low[GROUPS], high[GROUPS];          /* a grid cannot start above zero, so neither does `low` */
    float w[GROUPS], wx[GROUPS], wxx[GROUPS]; /* sums of weights w and values x */
    float top;                                /* the largest q */
} block;

typedef struct {
    float step[GROUPS], depth[GROUPS], error[GROUPS];
} grids;

static void load(block *b, const float *in, float top) {
    b->top = top;
    for (int g = 0; g < GROUPS; g++, in += GROUP) {
        float low = 0, high = in[0], squares = 0, w = 0, wx = 0, wxx = 0;
        for (int i = 0; i < GROUP; i++) {
            low = MR_MIN(in[i], low);
            high = MR_MAX(in[i], high);
            squares += in[i] * in[i];
        }
        float emphasis = EMPHASIS * reciprocal(sqrtf(squares / GROUP));
        for (int i = 0; i < GROUP; i++) {
            float weight = 1 + emphasis * fabsf(in[i]);
            b->values[i][g] = in[i];
            b->weights[i][g] = weight;
            w += weight;
            wx += weight * in[i];
            wxx += weight * in[i] * in[i];
        }
        b->low[g] = low;
        b->high[g] = high;
        b->w[g] = w;
        b->wx[g] = wx;
        b->wxx[g] = wxx;
    }
}

/* The whole number from 0 to `top` that is nearest. A float of 2^23 or more has no fraction. */
static inline float nearest(float value, float top) {
    float low_cut = MR_MAX(value, 0.0F), cut = MR_MIN(low_cut, top);
    return cut + 0x1p23F - 0x1p23F;
}

static void invert_steps(const grids *on, float *inverses) {
    for (int g = 0; g < GROUPS; g++) inverses[g] = reciprocal(on->step[g]);
}

/* Rounds the values to the grids, and returns the grids that fit those q best, by least squares. */
static grids refit(const block *b, grids on) {
    float inverses[GROUPS], wq[GROUPS] = {0}, wqq[GROUPS] = {0}, wqx[GROUPS] = {0};
    invert_steps(&on, inverses);
    for (int i = 0; i < GROUP; i++) {
        for (int g = 0; g < GROUPS; g++) {
            float x = b->values[i][g], q = nearest((x + on.depth[g]) * inverses[g], b->top);
            float weighted = b->weights[i][g] * q;
            wq[g] += weighted;
            wqq[g] += weighted * q;
            wqx[g] += weighted * x;
        }
    }
    for (int g = 0; g < GROUPS; g++) {
        float spread =
            b->w[g] * wqq[g] - wq[g] * wq[g]; /* about 0 if all q are equal, else w or so at least */
        float step = spread > b->w[g] / 2 ? (b->w[g] * wqx[g] - wq[g] * b->wx[g]) / spread : on.step[g];
        float depth = (step * wq[g] - b->wx[g]) / b->w[g];
        on.step[g] = depth >= 0 ? step : wqx[g] * reciprocal(wqq[g]);
        on.depth[g] = MR_MAX(depth, 0.0F);
        on.error[g] = b->wxx[g] - on.step[g] * wqx[g] + on.depth[g] * b->wx[g];
    }
    return on;
}

static void keep_better(grids *best, const grids *other) {
    for (int g = 0; g < GROUPS; g++) {
        if (!(other->error[g] < best->error[g] && other->step[g] >= 0)) continue;
        best->step[g] = other->step[g];
        best->depth[g] = other->depth[g];
        best->error[g] = other->error[g];
    }
}

/* Grids whose ends lie these many steps inside the lowest and the highest value. */
static grids spanning(const block *b, float below, float above) {
    grids on;
    for (int g = 0; g < GROUPS; g++) {
        on.step[g] = (b->high[g] - b->low[g]) / (b->top + below + above);
        on.depth[g] = MR_MAX(-b->low[g] - below * on.step[g], 0.0F);
        on.error[g] = INFINITY;
    }
    return on;
}

/* Least squares only find the nearest hollow, and with 32 values there are many: so it starts from many. */
static grids find_ideal(const block *b) {
    static const float insets[] = {-0.35F, -0.05F, 0.25F, 0.55F};
    grids best = spanning(b, 0, 0);
    for (size_t below = 0; below < MR_COUNT(insets); below++) {
        for (size_t above = 0; above < MR_COUNT(insets); above++) {
            grids fitted = refit(b, spanning(b, insets[below], insets[above]));
            keep_better(&best, &fitted);
        }
    }
    grids fitted = refit(b, best);
    keep_better(&best, &fitted);
    return best;
}

static void measure(const block *b, grids *on) {
    float inverses[GROUPS], errors[GROUPS] = {0};
    invert_steps(on, inverses);
    for (int i = 0; i < GROUP; i++) {
        for (int g = 0; g < GROUPS; g++) {
            float raised = b->values[i][g] + on->depth[g];
            float miss = raised - on->step[g] * nearest(raised * inverses[g], b->top);
            errors[g] += b->weights[i][g] * miss * miss;
        }
    }
    memcpy(on->error, errors, sizeof errors);
}

/* The best grids whose steps and depths are multiples of the units. */
static grids find_multiples(const block *b, const grids *ideal, float step_unit, float depth_unit) {
    float per_step = reciprocal(step_unit), per_depth = reciprocal(depth_unit);
    grids best = spanning(b, 0, 0);
    for (int coarser = -1; coarser <= 1; coarser++) {
        for (int deeper = -1; deeper <= 1; deeper++) {
            grids on;
            for (int g = 0; g < GROUPS; g++) {
                on.step[g] = step_unit * nearest(ideal->step[g] * per_step + (float)coarser, TOP_MULTIPLE);
                /* A changed step turns the grid about its middle, where most values are. */
                float depth = ideal->depth[g] + (on.step[g] - ideal->step[g]) * b->top / 2;
                on.depth[g] = depth_unit * nearest(depth * per_depth + (float)deeper, TOP_MULTIPLE);
            }
            measure(b, &on);
            keep_better(&best, &on);
        }
    }
    return best;
}

/* Bytes 0 to 3 hold s of the first four groups, and 4 to 7 their m. The other groups have their low nibbles
 * in bytes 8 to 11, and their top two bits above those of the first four. */
static void store_multiples(const grids *on, float step_unit, float depth_unit, uint8_t *out) {
    int s[GROUPS], m[GROUPS];
    for (int g = 0; g < GROUPS; g++) {
        s[g] = (int)nearest(on->step[g] * reciprocal(step_unit), TOP_MULTIPLE);
        m[g] = (int)nearest(on->depth[g] * reciprocal(depth_unit), TOP_MULTIPLE);
    }
    for (int g = 0; g < 4; g++) {
        out[g] = (uint8_t)(s[g] | s[g + 4] >> 4 << 6);
        out[g + 4] = (uint8_t)(m[g] | m[g + 4] >> 4 << 6);
        out[g + 8] = (uint8_t)((s[g + 4] & 15) | (m[g + 4] & 15) << 4);
    }
}

/* f16 d, f16 dmin, u8 multiples[12], for five bits u8 fifth[32], then u8 nibbles[128]. Value i of group g is
 * in bit g of fifth[i], and in nibble g % 2 of nibbles[g / 2 * 32 + i]. */
static void quantize(const float *in, int bits, uint8_t *out) {
    block b;
    load(&b, in, (float)((1 << bits) - 1));
    grids ideal = find_ideal(&b);
    uint16_t d = half_at_least(fabsf(extreme(ideal.step, GROUPS)) / TOP_MULTIPLE);
    uint16_t dmin = half_at_least(fabsf(extreme(ideal.depth, GROUPS)) / TOP_MULTIPLE);
    grids best = find_multiples(&b, &ideal, mr_f16_to_float(d), mr_f16_to_float(dmin));
    store_half(out, d);
    store_half(out + 2, dmin);
    store_multiples(&best, mr_f16_to_float(d), mr_f16_to_float(dmin), out + 4);

    uint8_t *fifth = out + 16, *nibbles = fifth + (bits - 4) * GROUP;
    memset(fifth, 0, (size_t)bits * GROUP);
    for (int g = 0; g < GROUPS; g++) {
        float inverse = reciprocal(best.step[g]);
        for (int i = 0; i < GROUP; i++) {
            int q = (int)nearest((b.values[i][g] + best.depth[g]) * inverse, b.top);
            nibbles[g / 2 * GROUP + i] |= (uint8_t)((q & 15) << g % 2 * 4);
            fifth[i] |= (uint8_t)(q >> 4 << g); /* nothing, for four bits */
        }
    }
}

void mr_quantize_q4_k(const float *in, uint8_t *out) {
    quantize(in, 4, out);
}

void mr_quantize_q5_k(const float *in, uint8_t *out) {
    quantize(in, 5, out);
}
