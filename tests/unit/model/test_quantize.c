#include <math.h>

#include "base/alloc.h"
#include "engine/model/quantize.h"
#include "kernels/half.h"
#include "tests/test.h"

enum { N = 256, TRIALS = 200 };

static float half_at(const uint8_t *bytes) {
    return mr_f16_to_float((uint16_t)(bytes[0] | bytes[1] << 8));
}

/* Value i of a row, as the format defines it. */
static float decode(mr_type type, const uint8_t *row, int i) {
    const mr_type_info *info = mr_type_find(type);
    const uint8_t *block = row + i / info->block_values * info->block_bytes;
    i %= info->block_values;
    if (type == MR_TYPE_Q8_0) return half_at(block) * (float)(int8_t)block[2 + i];
    if (type == MR_TYPE_Q4_0) return half_at(block) * (float)((block[2 + i % 16] >> i / 16 * 4 & 15) - 8);
    int low = block[i / 128 * 64 + i % 64] >> i % 128 / 64 * 4 & 15;
    int high = block[128 + i / 128 * 32 + i % 32] >> i % 128 / 32 * 2 & 3;
    return half_at(block + 208) * (float)(int8_t)block[192 + i / 16] * (float)(high * 16 + low - 32);
}

/* The error's root mean square, as a share of that of the values, which are about normal. */
static double relative_error(mr_type type, float size) {
    test_rng rng = {7};
    double errors = 0, squares = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        float values[N];
        uint8_t row[2 * N];
        for (int i = 0; i < N; i++) {
            values[i] = 0;
            for (int term = 0; term < 6; term++) values[i] += size * test_float(&rng);
        }
        assert_true(mr_quantize(type, values, N, row));
        for (int i = 0; i < N; i++) {
            errors += pow(values[i] - decode(type, row, i), 2);
            squares += pow(values[i], 2);
        }
    }
    return sqrt(errors / squares);
}

static void errors_stay_within_each_types_bound_at_any_scale(void **state) {
    (void)state;
    static const float sizes[] = {1e-3F, 0.02F, 1, 1e4F};
    for (size_t i = 0; i < MR_COUNT(sizes); i++) {
        assert_true(relative_error(MR_TYPE_Q8_0, sizes[i]) < 0.0056);
        assert_true(relative_error(MR_TYPE_Q6_K, sizes[i]) < 0.018);
        assert_true(relative_error(MR_TYPE_Q4_0, sizes[i]) < 0.088);
    }
}

static void zeros_and_vanishing_values_become_about_zero(void **state) {
    (void)state;
    static const mr_type types[] = {MR_TYPE_Q8_0, MR_TYPE_Q4_0, MR_TYPE_Q6_K};
    static const float sizes[] = {0, 1e-45F, 1e-38F, 1e-20F};
    for (size_t t = 0; t < MR_COUNT(types); t++) {
        for (size_t s = 0; s < MR_COUNT(sizes); s++) {
            float values[N];
            uint8_t row[2 * N];
            for (int i = 0; i < N; i++) values[i] = sizes[s] * (float)(i % 3 - 1);
            assert_true(mr_quantize(types[t], values, N, row));
            for (int i = 0; i < N; i++) assert_true(decode(types[t], row, i) == 0);
        }
    }
}

static void values_that_a_type_cannot_hold_are_refused(void **state) {
    (void)state;
    static const mr_type types[] = {MR_TYPE_F32,  MR_TYPE_BF16, MR_TYPE_F16,
                                    MR_TYPE_Q8_0, MR_TYPE_Q4_0, MR_TYPE_Q6_K};
    float values[N] = {0}, out[N];
    for (size_t t = 0; t < MR_COUNT(types); t++) {
        values[N - 1] = NAN;
        assert_false(mr_quantize(types[t], values, N, out));
        values[N - 1] = -INFINITY;
        assert_false(mr_quantize(types[t], values, N, out));
        values[N - 1] = 1e30F;
        assert_int_equal(mr_quantize(types[t], values, N, out), t < 2);
    }
}

static void every_finite_half_survives_widening_and_narrowing(void **state) {
    (void)state;
    static const mr_type types[] = {MR_TYPE_F16, MR_TYPE_BF16};
    for (size_t t = 0; t < MR_COUNT(types); t++) {
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
            uint16_t half = (uint16_t)bits, back = 0;
            float value = 0;
            mr_widen(types[t], &half, 1, &value);
            assert_int_equal(mr_quantize(types[t], &value, 1, &back), !!isfinite(value));
            if (isfinite(value)) assert_int_equal(back, half);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_stay_within_each_types_bound_at_any_scale),
        cmocka_unit_test(zeros_and_vanishing_values_become_about_zero),
        cmocka_unit_test(values_that_a_type_cannot_hold_are_refused),
        cmocka_unit_test(every_finite_half_survives_widening_and_narrowing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
