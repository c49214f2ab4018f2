/* How weights and activations lie in memory for the matrix product. One layout serves every tier.
 *
 * A matrix is cut into panels of 32 output columns, so that vector lanes are outputs. A panel of floats
 * is [depth][32]. A quantized panel is a run of groups, each for 256 inputs (the last may be short):
 *
 *     | header: steps, scales, minimums | chunk | chunk | ... |     a chunk holds 32 inputs
 *
 * A chunk is 8 words, and a word is 4 consecutive codes of each column: [32][4] bytes, which is what
 * a dot-product instruction takes. The 8 words share `bits` units of that same size:
 *
 *     4 bits   unit u holds word u in its low nibbles, and word u + 4 in its high ones
 *     5 bits   the same, and bit w of unit 4 is the fifth bit of word w
 *     6 bits   three units hold three words in their low 6 bits, and a fourth in their top 2; twice
 *     8 bits   unit u is word u
 *
 * With integer scales, a weight is step * scale * (code - centre) + minimum, where the step belongs to the
 * group and the others to a block. scale * (code - centre) fits 16 bits, so a whole group sums exactly in
 * 32 bits, and the product needs floating point only once a span. With F16 scales it is scale * code. */
#pragma once

#include <stdalign.h>
#include <stdbool.h>

#include "kernels/types.h"

/* Kernels are specialised by inlining and unrolling. Builds that only check them define MR_PLAIN_LOOPS: with
 * a sanitizer's or an emulator's code in every unrolled tile, one tier takes many minutes to compile. */
#ifdef MR_PLAIN_LOOPS
#define MR_INLINE static inline
#else
#define MR_INLINE static inline __attribute__((always_inline))
#endif

enum {
    MR_PANEL = 32,
    MR_GROUP = 256,
    MR_CHUNK = 32,
    MR_WORD = 4,
    MR_UNIT_BYTES = MR_PANEL * MR_WORD,
    MR_GROUP_CHUNKS = MR_GROUP / MR_CHUNK,
    MR_CHUNK_WORDS = MR_CHUNK / MR_WORD,
    MR_MAX_BLOCKS = 16,
};

typedef enum { MR_SCALES_I8, MR_SCALES_I16, MR_SCALES_F16 } mr_scale_kind;

typedef struct {
    int bits;
    int block; /* inputs that share a weight scale */
    int span;  /* inputs that share an activation scale: finer weights need finer activations */
    mr_scale_kind scales;
    bool has_minimums;
} mr_layout;

#define MR_EACH_QUANTIZED(X)                                                                                 \
    X(Q4_0, 4, 32, 256, MR_SCALES_I16, false)                                                                \
    X(Q4_1, 4, 32, 128, MR_SCALES_I16, true)                                                                 \
    X(Q5_0, 5, 32, 64, MR_SCALES_I16, false)                                                                 \
    X(Q5_1, 5, 32, 64, MR_SCALES_I16, true)                                                                  \
    X(Q4_K, 4, 32, 256, MR_SCALES_I8, true)                                                                  \
    X(Q5_K, 5, 32, 256, MR_SCALES_I8, true)                                                                  \
    X(Q6_K, 6, 16, 256, MR_SCALES_I8, false)                                                                 \
    X(Q8_0, 8, 32, 32, MR_SCALES_F16, false)                                                                 \
    X(IQ4_NL, 4, 32, 32, MR_SCALES_F16, false)

/* `bits` is 0 for a type of floats. */
MR_INLINE mr_layout mr_layout_of(mr_type type) {
    switch (type) {
#define MR_LAYOUT_CASE(name, ...)                                                                            \
    case MR_TYPE_##name: return (mr_layout){__VA_ARGS__};
        MR_EACH_QUANTIZED(MR_LAYOUT_CASE)
#undef MR_LAYOUT_CASE
    default: return (mr_layout){.block = MR_CHUNK, .span = MR_CHUNK};
    }
}

/* The values of IQ4_NL's 16 codes. */
#define MR_IQ4_VALUES -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113

/* The K types keep their file's 8-bit scales. Without minimums, Q6_K's 16 scales fill both halves. */
typedef struct {
    uint16_t step[MR_PANEL], minimum_step[MR_PANEL]; /* F16 */
    int8_t scales[MR_MAX_BLOCKS][MR_PANEL];          /* the minimums follow 8 scales */
} mr_header_i8;

/* The older types' F16 scales become integers that share a power of two. */
typedef struct {
    float step[MR_PANEL];
    int16_t scales[MR_GROUP_CHUNKS][MR_PANEL];
    uint16_t minimums[MR_GROUP_CHUNKS][MR_PANEL]; /* F16; left out without minimums */
} mr_header_i16;

typedef struct {
    uint16_t scales[MR_GROUP_CHUNKS][MR_PANEL];
} mr_header_f16;

MR_INLINE int mr_layout_centre(mr_layout layout) {
    return layout.scales == MR_SCALES_F16 ? 0 : 1 << (layout.bits - 1);
}

MR_INLINE size_t mr_header_bytes(mr_layout layout) {
    if (layout.scales == MR_SCALES_I8) return sizeof(mr_header_i8);
    if (layout.scales == MR_SCALES_F16) return sizeof(mr_header_f16);
    return layout.has_minimums ? sizeof(mr_header_i16) : offsetof(mr_header_i16, minimums);
}

MR_INLINE size_t mr_chunk_bytes(mr_layout layout) {
    return (size_t)layout.bits * MR_UNIT_BYTES;
}

MR_INLINE size_t mr_group_bytes(mr_layout layout, int n_inputs) {
    return mr_header_bytes(layout) + (size_t)(n_inputs / MR_CHUNK) * mr_chunk_bytes(layout);
}

/* 32 by 32 values of an 8-bit KV cache. Its F16 scales belong either to its rows or to its columns. */
typedef struct {
    uint16_t scales[MR_PANEL];
    int8_t codes[MR_PANEL][MR_PANEL];
} mr_byte_square;

/* One group of one row of activations, quantized for one type of weights by one tier. */
typedef struct {
    alignas(64) int8_t codes[MR_GROUP];
    float scales[MR_GROUP_CHUNKS]; /* one a span */
    float sums[MR_GROUP_CHUNKS];   /* of each block's quantized values, for the minimums */
    int32_t starts[MR_MAX_BLOCKS]; /* the tier's own: where each block's sum starts, to undo the centre */
} mr_activations;
