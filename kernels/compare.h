/* Compares a tier with scalar, bit for bit, on seeded data. No one machine runs every tier, so the chosen
 * one does a little of this at start-up; the tests do a lot. */
#pragma once

#include "kernels/kernels.h"

typedef struct {
    uint64_t seed;
    int depth; /* rounded up to the type's block */
    int n_rows;
    bool extreme; /* codes and scales at the ends of their ranges, where a sum would overflow */
} mr_trial;

bool mr_kernels_compare_product(const mr_kernels *kernels, mr_type type, mr_trial trial);

/* The name of the first kernel on rows that differs on these `n` values, or NULL. */
const char *mr_kernels_compare_rows(const mr_kernels *kernels, const float *x, const float *y, int n);

/* Takes a few milliseconds. */
bool mr_kernels_self_check(const mr_kernels *kernels, mr_error *err);

/* Seeded values from -1 to 1. */
void mr_random_floats(uint64_t seed, float *out, size_t n);

/* Seeded, finite weights as a file has them: `n` values, which are whole blocks. */
void mr_random_weights(uint64_t seed, mr_type type, bool extreme, uint8_t *out, size_t n);
