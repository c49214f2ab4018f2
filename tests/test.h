/* What every cmocka program includes: cmocka itself, and a seeded generator for property tests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/hash.h"

/* How much of a long test to run. Sanitizers and emulation are slow, and the native build does it all. */
#ifdef MR_SLOW_TESTS
#define TEST_TRIALS(count) ((count) / 10)
#else
#define TEST_TRIALS(count) (count)
#endif

typedef struct {
    uint64_t state;
} test_rng;

static inline uint64_t test_next(test_rng *rng) {
    return mr_hash_mix(0, ++rng->state);
}

/* Uniform in [low, high]. */
static inline int test_int(test_rng *rng, int low, int high) {
    return (int)(low + (int64_t)(test_next(rng) % (uint64_t)((int64_t)high - low + 1)));
}

/* Uniform in [-1, 1). */
static inline float test_float(test_rng *rng) {
    return (float)(test_next(rng) >> 40) * 0x1p-23F - 1;
}

#define assert_contains(text, part)                                                                          \
    do {                                                                                                     \
        if (!strstr(text, part)) fail_msg("\"%s\" does not contain \"%s\"", text, part);                     \
    } while (0)
