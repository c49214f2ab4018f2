#include <math.h>

#include "base/alloc.h"
#include "engine/model/quantize.h"
#include "kernels/half.h"
#include "tests/test.h"

enum { N = 256, TRIALS = 50 };

static const mr_type quantized[] = {MR_TYPE_Q8_0, MR_TYPE_Q6_K, MR_TYPE_Q5_K, MR_TYPE_Q5_1,
                                    MR_TYPE_Q5_0, MR_TYPE_Q4_K, MR_TYPE_Q4_0};

static float half_at(const uint8_t *bytes) {
    return mr_f16_to_float((uint16_t)(bytes[0] | bytes[1] << 8));
}

static float decode_five_bits(const uint8_t *bits, int i) {
    return (float)((bits[4 + i % 16] >> i / 16 * 4 & 15) + 16 * (bits[i / 8] >> i % 8 & 1));
}

static float decode_k(const uint8_t *block, bool has_fifth, int i) {
    const uint8_t *s = block + 4, *nibbles = block + (has_fifth ? 48 : 16);
    int g = i / 32, q = nibbles[g / 2 * 32 + i % 32] >> g % 2 * 4 & 15;
    if (has_fifth) q += 16 * (block[16 + i % 32] >> g & 1);
    int step = g < 4 ? s[g] & 63 : (s[g + 4] & 15) + 16 * (s[g - 4] >> 6);
    int depth = g < 4 ? s[g + 4] & 63 : (s[g + 4] >> 4) + 16 * (s[g] >> 6);
    return half_at(block) * (float)(step * q) - half_at(block + 2) * (float)depth;
}

/* Value i of a row, as the format defines it. */
static float decode(mr_type type, const uint8_t *row, int i) {
    const mr_type_info *info = mr_type_find(type);
    const uint8_t *block = row + i / info->block_values * info->block_bytes;
    i %= info->block_values;
    if (type == MR_TYPE_Q8_0) return half_at(block) * (float)(int8_t)block[2 + i];
    if (type == MR_TYPE_Q4_0) return half_at(block) * (float)((block[2 + i % 16] >> i / 16 * 4 & 15) - 8);
    if (type == MR_TYPE_Q5_0) return half_at(block) * (decode_five_bits(block + 2, i) - 16);
    if (type == MR_TYPE_Q5_1) return half_at(block) * decode_five_bits(block + 4, i) + half_at(block + 2);
    if (type != MR_TYPE_Q6_K) return decode_k(block, type == MR_TYPE_Q5_K, i);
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
        assert_true(relative_error(MR_TYPE_Q5_K, sizes[i]) < 0.036);
        assert_true(relative_error(MR_TYPE_Q5_1, sizes[i]) < 0.039);
        assert_true(relative_error(MR_TYPE_Q5_0, sizes[i]) < 0.044);
        assert_true(relative_error(MR_TYPE_Q4_K, sizes[i]) < 0.072);
        assert_true(relative_error(MR_TYPE_Q4_0, sizes[i]) < 0.088);
    }
}

static void zeros_and_vanishing_values_become_about_zero(void **state) {
    (void)state;
    static const float sizes[] = {0, 1e-45F, 1e-38F, 1e-20F};
    for (size_t t = 0; t < MR_COUNT(quantized); t++) {
        for (size_t s = 0; s < MR_COUNT(sizes); s++) {
            float values[N];
            uint8_t row[2 * N];
            for (int i = 0; i < N; i++) values[i] = sizes[s] * (float)(i % 3 - 1);
            assert_true(mr_quantize(quantized[t], values, N, row));
            for (int i = 0; i < N; i++) assert_true(decode(quantized[t], row, i) == 0);
        }
    }
}

/* Rows such as norms' and outlier channels': of one sign, constant, mostly zero, or at the ends of the range.
 */
static void fill_oddly(test_rng *rng, float *values) {
    float size = ldexpf(1, test_int(rng, -8, 15)), centre = (float)test_int(rng, -1, 1) * size;
    float spread = test_int(rng, 0, 3) ? ldexpf(size, -test_int(rng, 0, 12)) : 0;
    int one_in = test_int(rng, 0, 1) ? 1 : 40;
    for (int i = 0; i < N; i++)
        values[i] = test_int(rng, 1, one_in) == 1 ? centre + 0.99F * spread * test_float(rng) : 0;
}

static void no_value_of_an_odd_row_is_far_off(void **state) {
    (void)state;
    test_rng rng = {11};
    for (int trial = 0; trial < 600; trial++) {
        float values[N], largest = 0;
        uint8_t row[2 * N];
        fill_oddly(&rng, values);
        for (int i = 0; i < N; i++) largest = fmaxf(largest, fabsf(values[i]));
        for (size_t t = 0; t < MR_COUNT(quantized); t++) {
            assert_true(mr_quantize(quantized[t], values, N, row));
            for (int i = 0; i < N; i++)
                assert_true(fabsf(decode(quantized[t], row, i) - values[i]) <= largest / 6 + 1e-5F);
        }
    }
}

/* Also run under qemu, which is what shows that Arm writes the same files. */
static void bytes_are_the_same_on_every_host(void **state) {
    (void)state;
    test_rng rng = {5};
    uint64_t hash = 0;
    for (int trial = 0; trial < 100; trial++) {
        float values[N];
        uint8_t row[2 * N];
        for (int i = 0; i < N; i++) values[i] = test_float(&rng) / 16;
        if (trial % 2) fill_oddly(&rng, values);
        for (size_t t = 0; t < MR_COUNT(quantized); t++) {
            assert_true(mr_quantize(quantized[t], values, N, row));
            hash = mr_hash(hash, row, mr_type_row_bytes(quantized[t], N));
        }
    }
    assert_int_equal(hash, 0x194d6bb87c249c8cU);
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
        cmocka_unit_test(no_value_of_an_odd_row_is_far_off),
        cmocka_unit_test(bytes_are_the_same_on_every_host),
        cmocka_unit_test(values_that_a_type_cannot_hold_are_refused),
        cmocka_unit_test(every_finite_half_survives_widening_and_narrowing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
