/* The constants of the one arithmetic, which every tier shares. */
#pragma once

#include <math.h>

#include "kernels/half.h"

/* A sum across a row keeps this many partial sums, whatever the vector width. */
#define MR_PARTIALS 16

/* Adding this to a float below 2^22 rounds it, ties to even, and leaves the integer in the low bits. */
#define MR_ROUNDER 0x1.8p23F

/* exp's range. The low end is far above the subnormals, which are slow on some CPUs. */
#define MR_EXP_LOW (-60.0F)
#define MR_EXP_HIGH 60.0F
#define MR_LOG2_E 0x1.715476p0F
#define MR_LN2_HIGH 0x1.62e43p-1F
#define MR_LN2_LOW (-0x1.05c61p-29F)
/* The Taylor series, highest power first: within 2e-7 for arguments up to ln 2 / 2. */
#define MR_EXP_TERMS 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F

/* gelu(x) = x / (1 + exp(x * p(x * x))). Each mr_gelu_form's p, highest power first: the first is the tanh
 * form rewritten, and the second a fit that keeps within 4e-6 of the true GELU. p's argument stops at
 * MR_GELU_SQUARE_HIGH, where the factor of x is within 1e-9 of 0 or 1. */
enum { MR_GELU_TERMS = 5 };
#define MR_GELU_SQUARE_HIGH 36.0F
static const float mr_gelu_terms[][MR_GELU_TERMS] = {
    {0, 0, 0, -0.0713548163F, -1.59576912F},
    {-2.22507151e-06F, 6.09309536e-05F, 0.000250971352F, -0.0729398951F, -1.59565508F},
};

#define MR_F16_MAX 65504.0F

static inline float mr_sum_partials(float partials[MR_PARTIALS]) {
    for (int half = MR_PARTIALS / 2; half > 0; half /= 2) {
        for (int i = 0; i < half; i++) partials[i] += partials[i + half];
    }
    return partials[0];
}

static inline float mr_inverse_rms(float sum_of_squares, int n, float epsilon) {
    return 1 / sqrtf(sum_of_squares / (float)n + epsilon);
}

/* What takes a span with this largest magnitude to codes of -127 to 127. It is 0 where the span is all but
 * zero or is not finite: the codes are then 0, and only the scale carries a NaN onward. */
static inline float mr_code_factor(float largest) {
    return largest > 0x1p-100F && largest < INFINITY ? 127 / largest : 0;
}
