/* Elementary functions in double precision that give the same bits on every host, which libm's do not.
 * They use only IEEE operations, and are good to a few units in the last place. They serve tables and
 * the sampler; rows of activations go through the kernels' own single-precision exp. */
#pragma once

/* Gives 0 below -700; x is at most 700. */
double mr_exp(double x);

/* x is positive and finite. */
double mr_log_e(double x);

/* |x| is below 2^30. */
void mr_sincos(double x, double *sine, double *cosine);
