/* The specification of the one arithmetic, written to be read. */
#include "base/alloc.h"
#include "kernels/constants.h"
#include "kernels/kernels.h"
#include "kernels/matrix.h"

static void quantize_span(const float *x, int n, int8_t *codes, float *scale) {
    uint32_t largest = 0; /* compared as bits, so that a NaN wins */
    for (int i = 0; i < n; i++) largest = MR_MAX(largest, mr_float_bits(fabsf(x[i])));
    float factor = mr_code_factor(mr_float_from_bits(largest));
    *scale = mr_float_from_bits(largest) / 127;
    for (int i = 0; i < n; i++)
        codes[i] = (int8_t)(factor ? mr_float_bits(fmaf(x[i], factor, MR_ROUNDER)) : 0);
}

static void quantize(mr_type type, const float *x, int n, mr_activations *out, size_t group_stride) {
    int span = mr_layout_of(type).span;
    for (; n > 0; n -= MR_GROUP, x += MR_GROUP, out += group_stride) {
        int size = MR_MIN(n, MR_GROUP);
        for (int at = 0; at < size; at += span) {
            quantize_span(x + at, MR_MIN(span, size - at), out->codes + at, &out->scales[at / span]);
        }
        for (int at = 0; at < size; at += MR_CHUNK) {
            int sum = 0;
            for (int i = 0; i < MR_CHUNK; i++) sum += out->codes[at + i];
            out->sums[at / MR_CHUNK] = (float)sum * out->scales[at / span];
        }
    }
}

static float add_group(mr_layout layout, const mr_weights *column, const mr_activations *row, int n,
                       float sum) {
    for (int first = 0; first < n; first += layout.span) {
        int32_t dot = 0;
        for (int chunk = first; chunk < MR_MIN(first + layout.span, n); chunk += MR_CHUNK) {
            for (int i = 0; i < MR_CHUNK; i++) dot += column->weights[chunk + i] * row->codes[chunk + i];
        }
        sum = fmaf((float)dot, column->steps[first / MR_CHUNK] * row->scales[first / layout.span], sum);
    }
    for (int i = 0; layout.has_minimums && i < n / MR_CHUNK; i++)
        sum = fmaf(column->minimums[i], row->sums[i], sum);
    return sum;
}

static void multiply_quantized(const mr_quantized_product *product) {
    mr_layout layout = mr_layout_of(product->type);
    const uint8_t *group = product->panel;
    const mr_activations *rows = product->rows;
    memset(product->out, 0, (size_t)product->n_rows * MR_PANEL * sizeof(float));
    for (int left = product->depth; left > 0; left -= MR_GROUP) {
        int n = MR_MIN(left, MR_GROUP);
        for (int column = 0; column < MR_PANEL; column++) {
            mr_weights weights;
            mr_weights_unpack(layout, group, n, column, &weights);
            for (int row = 0; row < product->n_rows; row++) {
                float *out = &product->out[row * MR_PANEL + column];
                *out = add_group(layout, &weights, &rows[row], n, *out);
            }
        }
        group += mr_group_bytes(layout, MR_GROUP);
        rows += product->group_stride;
    }
}

static void multiply_floats(const mr_float_product *product) {
    for (size_t row = 0; row < (size_t)product->n_rows && !product->resume; row++) {
        memset(product->out + row * product->out_stride, 0, MR_PANEL * sizeof(float));
    }
    for (size_t i = 0; i < (size_t)product->depth; i++) {
        for (size_t column = 0; column < MR_PANEL; column++) {
            float weight = mr_float_at(product->type, product->panel, i * MR_PANEL + column);
            for (size_t row = 0; row < (size_t)product->n_rows; row++) {
                float *out = &product->out[row * product->out_stride + column];
                *out = fmaf(weight, product->rows[row * product->row_stride + i], *out);
            }
        }
    }
}

static void rms_norm(float *out, const float *x, const float *weight, int n, float epsilon) {
    float partials[MR_PARTIALS] = {0};
    for (int i = 0; i < n; i++) partials[i % MR_PARTIALS] = fmaf(x[i], x[i], partials[i % MR_PARTIALS]);
    float scale = mr_inverse_rms(mr_sum_partials(partials), n, epsilon);
    for (int i = 0; i < n; i++) out[i] = x[i] * scale * weight[i];
}

static void layer_norm(float *out, const float *x, const float *weight, const float *bias, int n,
                       float epsilon) {
    float sums[MR_PARTIALS] = {0}, squares[MR_PARTIALS] = {0};
    for (int i = 0; i < n; i++) sums[i % MR_PARTIALS] += x[i];
    float mean = mr_sum_partials(sums) / (float)n;
    for (int i = 0; i < n; i++)
        squares[i % MR_PARTIALS] = fmaf(x[i] - mean, x[i] - mean, squares[i % MR_PARTIALS]);
    float scale = mr_inverse_rms(mr_sum_partials(squares), n, epsilon);
    for (int i = 0; i < n; i++) out[i] = fmaf((x[i] - mean) * scale, weight[i], bias[i]);
}

/* exp x = 2^n exp r, where r = x - n ln 2. */
static float exponential(float x) {
    static const float terms[] = {MR_EXP_TERMS};
    if (!(x >= MR_EXP_LOW)) return 0;
    x = MR_MIN(x, MR_EXP_HIGH);
    float rounded = fmaf(x, MR_LOG2_E, MR_ROUNDER), n = rounded - MR_ROUNDER;
    float r = fmaf(n, -MR_LN2_LOW, fmaf(n, -MR_LN2_HIGH, x));
    float sum = terms[0];
    for (size_t i = 1; i < MR_COUNT(terms); i++) sum = fmaf(sum, r, terms[i]);
    return mr_float_from_bits(mr_float_bits(sum) + (mr_float_bits(rounded) << 23));
}

static void silu_gate(float *gate, const float *up, int n) {
    for (int i = 0; i < n; i++) gate[i] = gate[i] / (1 + exponential(-gate[i])) * up[i];
}

static void gelu(mr_gelu_form form, float *x, const float *up, int n) {
    for (int i = 0; i < n; i++) {
        float square = MR_MIN(x[i] * x[i], MR_GELU_SQUARE_HIGH), sum = mr_gelu_terms[form][0];
        for (int t = 1; t < MR_GELU_TERMS; t++) sum = fmaf(sum, square, mr_gelu_terms[form][t]);
        x[i] = x[i] / (1 + exponential(x[i] * sum));
        if (up) x[i] *= up[i];
    }
}

static float maximum(const float *x, int n) {
    float largest = -INFINITY;
    for (int i = 0; i < n; i++) largest = MR_MAX(x[i], largest);
    return largest + 0.0F; /* whichever zero came first, it leaves as +0 */
}

static float exp_sum(float *out, const float *x, int n, float shift, float scale) {
    float partials[MR_PARTIALS] = {0};
    for (int i = 0; i < n; i++) {
        out[i] = exponential((x[i] - shift) * scale);
        partials[i % MR_PARTIALS] += out[i];
    }
    return mr_sum_partials(partials);
}

static void to_f16(uint16_t *out, const float *x, int n) {
    for (int i = 0; i < n; i++) {
        float above = MR_MAX(x[i], -MR_F16_MAX);
        out[i] = mr_float_to_f16(MR_MIN(above, MR_F16_MAX));
    }
}

static void widen(float *out, const mr_byte_square *square, bool scales_columns, const void *next) {
    (void)next;
    for (int row = 0; row < MR_PANEL; row++) {
        for (int column = 0; column < MR_PANEL; column++)
            *out++ = (float)square->codes[row][column] *
                     mr_f16_to_float(square->scales[scales_columns ? column : row]);
    }
}

static int64_t spin(int rounds) {
    uint32_t sum = 0, code = 1;
    for (int i = 0; i < rounds; i++) {
        __asm__ volatile("" : "+r"(code), "+r"(sum));
        sum += code * code;
    }
    return rounds;
}

const mr_kernels mr_kernels_scalar = {
    "scalar",
    quantize,
    multiply_quantized,
    multiply_floats,
    rms_norm,
    layer_norm,
    silu_gate,
    gelu,
    maximum,
    exp_sum,
    to_f16,
    widen,
    spin,
};
