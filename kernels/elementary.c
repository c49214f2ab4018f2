#include "kernels/elementary.h"

#include <math.h>
#include <stdint.h>

/* Each constant is a double and what that leaves over, so that reducing an argument loses nothing. */
#define LN2_HIGH 0x1.62e42fefa39efp-1
#define LN2_LOW 0x1.abc9e3b39803fp-56
#define HALF_PI_HIGH 0x1.921fb54442d18p0
#define HALF_PI_LOW 0x1.1a62633145c07p-54

double mr_exp(double x) {
    if (!(x >= -700)) return 0;
    double n = floor(x / LN2_HIGH + 0.5);
    double r = fma(-n, LN2_LOW, fma(-n, LN2_HIGH, x));
    double sum = 1;
    for (int k = 14; k >= 1; k--) sum = 1 + sum * r / k;
    return ldexp(sum, (int)n);
}

/* log m = 2 atanh((m - 1) / (m + 1)), with m between 1/sqrt 2 and sqrt 2. */
double mr_log_e(double x) {
    int exponent = 0;
    double m = frexp(x, &exponent);
    if (m < M_SQRT1_2) {
        m *= 2;
        exponent--;
    }
    double t = (m - 1) / (m + 1), sum = 0;
    for (int k = 23; k >= 1; k -= 2) sum = sum * t * t + 1.0 / k;
    return fma(exponent, LN2_HIGH, fma(exponent, LN2_LOW, 2 * t * sum));
}

void mr_sincos(double x, double *sine, double *cosine) {
    double n = floor(x / HALF_PI_HIGH + 0.5);
    double r = fma(-n, HALF_PI_LOW, fma(-n, HALF_PI_HIGH, x));
    double s = 1, c = 1;
    for (int k = 18; k >= 2; k -= 2) {
        s = 1 - s * r * r * (1.0 / (k * (k + 1)));
        c = 1 - c * r * r * (1.0 / (k * (k - 1)));
    }
    s *= r;
    const double turn[] = {s, c, -s, -c};
    uint64_t quarter = (uint64_t)(int64_t)n;
    *sine = turn[quarter & 3];
    *cosine = turn[(quarter + 1) & 3];
}
