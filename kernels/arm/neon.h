/* All but dot_add, in the NEON that every 64-bit Arm has. */
#pragma once

#include <arm_neon.h>

#define LANES 4
#include "kernels/vector/vector.h"

enum { FLOAT_TILE_ROWS = 5, FLOAT_TILE_VECTORS = 4 };

MR_INLINE vfloat fused(vfloat a, vfloat b, vfloat c) {
    return vfmaq_f32(c, a, b);
}

MR_INLINE vfloat at_least(vfloat x, vfloat low) {
    return vbslq_f32(vcgtq_f32(x, low), x, low);
}

MR_INLINE vfloat at_most(vfloat x, vfloat high) {
    return vminnmq_f32(x, high);
}

MR_INLINE vfloat load_f16(const uint16_t *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

MR_INLINE vfloat load_bf16(const uint16_t *from) {
    return (vfloat)vshll_n_u16(vld1_u16(from), 16);
}

MR_INLINE void store_f16(uint16_t *to, vfloat x) {
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}

MR_INLINE vint load_i8(const int8_t *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(word)))));
}

MR_INLINE vint load_i16(const int16_t *from) {
    return vmovl_s16(vld1_s16(from));
}

MR_INLINE void store_i8(int8_t *to, vint low, vint high) {
    vst1_s8(to, vmovn_s16(vuzp1q_s16((int16x8_t)low, (int16x8_t)high)));
}

MR_INLINE vint int_max(vint a, vint b) {
    return vmaxq_s32(a, b);
}

MR_INLINE vbytes look_up(const int8_t table[16], vbytes index) {
    return (vbytes)vqtbl1q_s8(vld1q_s8(table), index);
}

typedef int8x16_t vquad;

MR_INLINE vquad load_quad(const int8_t *codes) {
    return vld1q_s8(codes);
}

MR_INLINE vbytes signed_form(vbytes codes) {
    return codes;
}

MR_INLINE int32_t dot_start(mr_layout layout, const int8_t *codes) {
    return -mr_layout_centre(layout) * sum_codes(codes, layout.block);
}

MR_INLINE vint dot_scale_form(mr_layout layout, vint scale) {
    (void)layout;
    return scale;
}

MR_INLINE vint dot_scale(mr_layout layout, vint total, vint sum, vint scale) {
    (void)layout;
    return vmlaq_s32(total, sum, scale);
}

MR_INLINE vint dot_add(vint sum, vbytes codes, vquad quad, int word);

MR_INLINE vint dot_add_signed(vint sum, vbytes codes, vquad quad, int word) {
    return dot_add(sum, codes, quad, word);
}
