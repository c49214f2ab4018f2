/* All but the dot products, on 256-bit vectors. */
#pragma once

#include <immintrin.h>

#define LANES 8
#include "kernels/vector/vector.h"

enum { FLOAT_TILE_ROWS = 6, FLOAT_TILE_VECTORS = 2 };

MR_INLINE vfloat fused(vfloat a, vfloat b, vfloat c) {
    return _mm256_fmadd_ps(a, b, c);
}

MR_INLINE vfloat at_least(vfloat x, vfloat low) {
    return _mm256_max_ps(x, low);
}

MR_INLINE vfloat at_most(vfloat x, vfloat high) {
    return _mm256_min_ps(x, high);
}

MR_INLINE vfloat load_f16(const uint16_t *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}

MR_INLINE vfloat load_bf16(const uint16_t *from) {
    return (vfloat)((vbits)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from)) << 16);
}

MR_INLINE void store_f16(uint16_t *to, vfloat x) {
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

MR_INLINE vint load_i8(const int8_t *from) {
    return (vint)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)from));
}

MR_INLINE vint load_i16(const int16_t *from) {
    return (vint)_mm256_cvtepi16_epi32(_mm_loadu_si128((const void *)from));
}

MR_INLINE void store_i8(int8_t *to, vint low, vint high) {
    __m256i halves = _mm256_packus_epi32((__m256i)low, (__m256i)high);
    __m128i bytes = _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    _mm_storeu_si128((void *)to, _mm_shuffle_epi32(bytes, 0xD8));
}

MR_INLINE vint int_max(vint a, vint b) {
    return (vint)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

MR_INLINE vbytes look_up(const int8_t table[16], vbytes index) {
    return (vbytes)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table)),
                                       (__m256i)index);
}
