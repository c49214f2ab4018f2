/* The scalar specification against plain double-precision mathematics. */
#include "base/alloc.h"
#include "kernels/compare.h"
#include "kernels/constants.h"
#include "kernels/elementary.h"
#include "kernels/matrix.h"
#include "tests/test.h"

#define assert_near(actual, expected, tolerance)                                                             \
    do {                                                                                                     \
        double got = (actual), wanted = (expected);                                                          \
        if (!(fabs(got - wanted) <= (tolerance))) fail_msg("%s is %.17g, not %.17g", #actual, got, wanted);  \
    } while (0)

static void elementary_functions_agree_with_libm(void **state) {
    (void)state;
    test_rng rng = {1};
    for (int i = 0; i < 20000; i++) {
        double x = test_float(&rng) * 100.0, angle = test_float(&rng) * (i % 2 ? 4.0 : 1e8), sine = 0,
               cosine = 0;
        assert_near(mr_exp(x) / exp(x), 1, 1e-15);
        assert_near(mr_log_e(exp(x)), log(exp(x)), 1e-15 * (1 + fabs(x)));
        mr_sincos(angle, &sine, &cosine);
        assert_near(sine, sin(angle), 1e-15);
        assert_near(cosine, cos(angle), 1e-15);
    }
    assert_true(mr_log_e(1) == 0 && mr_exp(0) == 1 && mr_exp(-INFINITY) == 0);
}

static void halves_round_trip_and_ties_go_to_even(void **state) {
    (void)state;
    assert_true(mr_f16_to_float(0x3C00) == 1 && mr_f16_to_float(1) == 0x1p-24F &&
                mr_f16_to_float(0xFBFF) == -65504);
    for (uint16_t half = 0; half < 0x7BFF; half++) {
        float low = mr_f16_to_float(half), middle = (low + mr_f16_to_float(half + 1)) / 2;
        assert_int_equal(mr_float_to_f16(-low), half | 0x8000);
        assert_int_equal(mr_float_to_f16(middle), half + half % 2);
        assert_int_equal(mr_float_to_f16(nextafterf(middle, 0)), half);
        assert_int_equal(mr_float_to_f16(nextafterf(middle, INFINITY)), half + 1);
    }
}

static void exp_silu_and_the_norm_are_accurate(void **state) {
    (void)state;
    enum { N = 4096 };
    static float x[N], weights[N], out[N];
    mr_random_floats(1, x, N);
    mr_random_floats(2, weights, N);
    double squares = 0, sum = 0;
    for (int i = 0; i < N; i++) {
        x[i] *= 55;
        squares += (double)x[i] * x[i];
        sum += exp((double)x[i]);
    }
    assert_near(mr_kernels_scalar.exp_sum(out, x, N, 0, 1) / sum, 1, 1e-6);
    for (int i = 0; i < N; i++) assert_near(out[i] / exp((double)x[i]), 1, 3e-7);
    mr_kernels_scalar.rms_norm(out, x, weights, N, 0.5F);
    for (int i = 0; i < N; i++) assert_near(out[i], x[i] / sqrt(squares / N + 0.5) * weights[i], 2e-6);
    memcpy(out, x, sizeof x);
    mr_kernels_scalar.silu_gate(out, weights, N);
    for (int i = 0; i < N; i++)
        assert_near(out[i], x[i] / (1 + exp(-(double)x[i])) * weights[i], 5e-7 * fabsf(out[i]));
}

static void both_forms_of_gelu_are_accurate(void **state) {
    (void)state;
    enum { N = 4096 };
    static float x[N], up[N], exact[N], tanh_form[N];
    for (int i = 0; i < N; i++) exact[i] = tanh_form[i] = x[i] = (float)(2 * i - N) / (i % 7 ? 512.0F : 1.0F);
    mr_random_floats(1, up, N);
    mr_kernels_scalar.gelu(MR_GELU_FORM_ERF, exact, NULL, N);
    mr_kernels_scalar.gelu(MR_GELU_FORM_TANH, tanh_form, up, N);
    for (int i = 0; i < N; i++) {
        double v = x[i], inner = sqrt(2 / M_PI) * (v + 0.044715 * v * v * v);
        assert_near(exact[i], v * erfc(-v / M_SQRT2) / 2, 4e-6);
        assert_near(tanh_form[i], v * (1 + tanh(inner)) / 2 * up[i], 3e-7 * fmax(v, 1));
    }
}

static void the_layer_norm_is_accurate_far_from_zero(void **state) {
    (void)state;
    enum { N = 384 };
    float x[N], weights[N], biases[N], out[N];
    mr_random_floats(1, x, N);
    mr_random_floats(2, weights, N);
    mr_random_floats(3, biases, N);
    double mean = 0, variance = 0;
    for (int i = 0; i < N; i++) mean += (double)(x[i] += 100) / N;
    for (int i = 0; i < N; i++) variance += (x[i] - mean) * (x[i] - mean) / N;
    mr_kernels_scalar.layer_norm(out, x, weights, biases, N, 0.01F);
    for (int i = 0; i < N; i++)
        assert_near(out[i], (x[i] - mean) / sqrt(variance + 0.01) * weights[i] + biases[i], 5e-5);
}

static mr_matrix pack_random(mr_type type, int depth, uint8_t *file) {
    mr_matrix matrix = mr_matrix_shape(type, depth, MR_PANEL);
    mr_random_weights(type, type, false, file, (size_t)depth * MR_PANEL);
    matrix.data = aligned_alloc(MR_CACHE_LINE, mr_matrix_bytes(&matrix));
    mr_matrix_pack(&matrix, 0, file);
    return matrix;
}

static void a_product_is_the_weights_times_the_quantized_row(void **state) {
    (void)state;
#define TYPE_ITEM(name, ...) MR_TYPE_##name,
    static const mr_type types[] = {MR_EACH_QUANTIZED(TYPE_ITEM)};
    for (size_t t = 0; t < MR_COUNT(types); t++) {
        const int depth = mr_type_find(types[t])->block_values == MR_GROUP ? 512 : 416,
                  span = mr_layout_of(types[t]).span;
        static uint8_t file[2 * 512 * MR_PANEL];
        mr_matrix matrix = pack_random(types[t], depth, file);
        float x[512], weights[512], out[MR_PANEL];
        mr_activations row[2];
        mr_random_floats(t, x, MR_COUNT(x));
        mr_kernels_scalar.quantize(types[t], x, depth, row, 1);
        mr_kernels_scalar.multiply_quantized(
            &(mr_quantized_product){types[t], matrix.data, depth, row, 1, 1, out});
        for (int column = 0; column < MR_PANEL; column++) {
            double sum = 0, size = 0;
            mr_matrix_column(&matrix, column, weights);
            for (int i = 0; i < depth; i++) {
                const mr_activations *group = &row[i / MR_GROUP];
                double scale = group->scales[i % MR_GROUP / span], input = scale * group->codes[i % MR_GROUP];
                assert_near(input, x[i], scale * 0.5001);
                sum += input * weights[i];
                size += fabs(input * weights[i]);
            }
            assert_near(out[column], sum, 1e-6 * size);
        }
        free(matrix.data);
    }
}

static void sharing_an_exponent_keeps_large_scales_exact_and_small_ones_close(void **state) {
    (void)state;
    static uint8_t file[MR_PANEL][MR_GROUP_CHUNKS][18];
    mr_matrix matrix = pack_random(MR_TYPE_Q4_0, MR_GROUP, (uint8_t *)file);
    for (int column = 0; column < MR_PANEL; column++) {
        float weights[MR_GROUP], scales[MR_GROUP_CHUNKS], largest = 0;
        mr_matrix_column(&matrix, column, weights);
        for (int b = 0; b < MR_GROUP_CHUNKS; b++) {
            scales[b] = mr_f16_to_float((uint16_t)(file[column][b][0] | file[column][b][1] << 8));
            largest = fmaxf(largest, fabsf(scales[b]));
        }
        for (int i = 0; i < MR_GROUP; i++) {
            float scale = scales[i / 32],
                  code = (float)((file[column][i / 32][2 + i % 16] >> (i % 32 / 16 * 4) & 15) - 8);
            assert_near(weights[i], scale * code,
                        2 * fabsf(scale) >= largest ? 0 : fabsf(code) * largest / 4096);
        }
    }
    free(matrix.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementary_functions_agree_with_libm),
        cmocka_unit_test(halves_round_trip_and_ties_go_to_even),
        cmocka_unit_test(exp_silu_and_the_norm_are_accurate),
        cmocka_unit_test(both_forms_of_gelu_are_accurate),
        cmocka_unit_test(the_layer_norm_is_accurate_far_from_zero),
        cmocka_unit_test(a_product_is_the_weights_times_the_quantized_row),
        cmocka_unit_test(sharing_an_exponent_keeps_large_scales_exact_and_small_ones_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
