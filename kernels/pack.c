/* From GGUF's blocks to layout.h's panels. It runs over the whole model at start-up, so it moves 16 codes
 * at a time, and is specialised for each type. */
#include "kernels/matrix.h"

#include "base/alloc.h"
#include "kernels/constants.h"

typedef uint8_t bytes16 __attribute__((vector_size(16)));
typedef uint32_t words4 __attribute__((vector_size(16)));

/* The codes of one chunk of one column: words 0 to 3, and words 4 to 7. */
typedef struct {
    bytes16 half[2];
} chunk_codes;

MR_INLINE bytes16 load_bytes(const uint8_t *from) {
    bytes16 bytes;
    memcpy(&bytes, from, sizeof bytes);
    return bytes;
}

MR_INLINE uint16_t load_half(const uint8_t *from) {
    return (uint16_t)(from[0] | from[1] << 8);
}

/* Bit j of the two bytes becomes bit 4 of byte j. */
MR_INLINE bytes16 spread_fifth_bits(const uint8_t *from) {
    const uint32_t low = from[0] * 0x01010101U, high = from[1] * 0x01010101U;
    const words4 masks = {0x08040201, 0x80402010, 0x08040201, 0x80402010};
    return (bytes16)((bytes16)((words4){low, low, high, high} & masks) != 0) & 16;
}

MR_INLINE size_t small_block_bytes(mr_layout layout) {
    return (layout.has_minimums ? 4 : 2) + (size_t)layout.bits * MR_CHUNK / 8;
}

/* A type with blocks of 32: scale, [minimum], [fifth bits], codes. */
MR_INLINE chunk_codes read_small_chunk(mr_layout layout, const uint8_t *block) {
    const uint8_t *end = block + small_block_bytes(layout);
    if (layout.bits == 8) return (chunk_codes){{load_bytes(end - 32), load_bytes(end - 16)}};
    bytes16 nibbles = load_bytes(end - 16);
    chunk_codes codes = {{nibbles & 15, nibbles >> 4}};
    if (layout.bits == 5) {
        codes.half[0] |= spread_fifth_bits(end - 20);
        codes.half[1] |= spread_fifth_bits(end - 18);
    }
    return codes;
}

/* Q4_K and Q5_K: step, minimum step, scales[12], [fifth bits[32]], nibbles[128].
 * Q6_K: nibbles[128], top bits[64], scales[16], step. */
MR_INLINE bytes16 read_k_half(mr_layout layout, const uint8_t *block, size_t chunk, size_t half) {
    const uint8_t *at = block + 16 * half;
    if (layout.bits == 6) {
        bytes16 low = load_bytes(at + 64 * (chunk / 4) + 32 * (chunk % 2)) >> (int)(chunk % 4 / 2 * 4);
        bytes16 top = load_bytes(at + 128 + 32 * (chunk / 4)) >> (int)(chunk % 4 * 2);
        return (low & 15) | (top & 3) << 4;
    }
    bytes16 low =
        load_bytes(at + (layout.bits == 5 ? 48 : 16) + 32 * (chunk / 2)) >> (int)(chunk % 2 * 4) & 15;
    return layout.bits == 5 ? low | (load_bytes(at + 16) >> (int)chunk & 1) << 4 : low;
}

MR_INLINE void store_units(uint8_t *to, words4 words, size_t count) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) memcpy(to + i * MR_UNIT_BYTES, &(uint32_t){words[i]}, MR_WORD);
}

MR_INLINE void write_chunk(mr_layout layout, chunk_codes codes, uint8_t *to) {
    const size_t unit = MR_UNIT_BYTES;
    if (layout.bits < 6) {
        store_units(to, (words4)((codes.half[0] & 15) | codes.half[1] << 4), 4);
        if (layout.bits == 4) return;
        words4 fifths = (words4)(codes.half[0] >> 4 | (codes.half[1] & 16));
        store_units(to + 4 * unit, (words4){fifths[0] | fifths[1] << 1 | fifths[2] << 2 | fifths[3] << 3}, 1);
        return;
    }
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++) {
        words4 words = (words4)codes.half[half];
        if (layout.bits == 6) words |= (words4){words[3] << 6, words[3] << 4, words[3] << 2} & 0xC0C0C0C0;
        store_units(to + half * (size_t)(layout.bits / 2) * unit, words, (size_t)layout.bits / 2);
    }
}

MR_INLINE void write_k_header(mr_layout layout, const uint8_t *block, int column, mr_header_i8 *header) {
    if (layout.bits == 6) {
        header->step[column] = load_half(block + 208);
        header->minimum_step[column] = 0;
        for (int i = 0; i < 16; i++) header->scales[i][column] = (int8_t)block[192 + i];
        return;
    }
    header->step[column] = load_half(block);
    header->minimum_step[column] = load_half(block + 2);
    const uint8_t *packed = block + 4;
    for (int i = 0; i < 4; i++) {
        header->scales[i][column] = (int8_t)(packed[i] & 63);
        header->scales[i + 4][column] = (int8_t)((packed[i + 8] & 15) | (packed[i] >> 6) << 4);
        header->scales[i + 8][column] = (int8_t)(packed[i + 4] & 63);
        header->scales[i + 12][column] = (int8_t)(packed[i + 8] >> 4 | (packed[i + 4] >> 6) << 4);
    }
}

/* The step is the power of two that gives the group's largest scale 16 - bits bits. That is 11 or more, all
 * that an F16 has, so the largest is exact, and no scale is off by more than 1/2048 of it. */
MR_INLINE void write_shared_scales(mr_layout layout, const uint8_t *blocks, size_t n_chunks, int column,
                                   mr_header_i16 *header) {
    int exponent = 1; /* an F16's field: the magnitude is below 2^(exponent - 14) */
    for (size_t i = 0; i < n_chunks; i++) {
        exponent = MR_MAX(exponent, load_half(blocks + i * small_block_bytes(layout)) >> 10 & 31);
    }
    int step_exponent = exponent - 14 - (16 - layout.bits);
    header->step[column] = mr_float_from_bits((uint32_t)(127 + step_exponent) << 23);
    float factor = mr_float_from_bits((uint32_t)(127 - step_exponent) << 23);
    for (size_t i = 0; i < n_chunks; i++) {
        const uint8_t *block = blocks + i * small_block_bytes(layout);
        float scale = mr_f16_to_float(load_half(block)) * factor;
        header->scales[i][column] = (int16_t)mr_float_bits(scale + MR_ROUNDER);
        if (layout.has_minimums) header->minimums[i][column] = load_half(block + 2);
    }
}

MR_INLINE void pack_group(mr_layout layout, const uint8_t *from, size_t n_chunks, int column, void *group) {
    uint8_t *codes = (uint8_t *)group + mr_header_bytes(layout) + (size_t)column * MR_WORD;
    if (layout.scales == MR_SCALES_I8) {
        write_k_header(layout, from, column, group);
#pragma GCC unroll 8
        for (size_t i = 0; i < MR_GROUP_CHUNKS; i++) {
            chunk_codes chunk = {{read_k_half(layout, from, i, 0), read_k_half(layout, from, i, 1)}};
            write_chunk(layout, chunk, codes + i * mr_chunk_bytes(layout));
        }
        return;
    }
    if (layout.scales == MR_SCALES_I16) write_shared_scales(layout, from, n_chunks, column, group);
    for (size_t i = 0; i < n_chunks; i++) {
        const uint8_t *block = from + i * small_block_bytes(layout);
        if (layout.scales == MR_SCALES_F16) ((mr_header_f16 *)group)->scales[i][column] = load_half(block);
        write_chunk(layout, read_small_chunk(layout, block), codes + i * mr_chunk_bytes(layout));
    }
}

MR_INLINE void pack_quantized(mr_type type, int depth, const uint8_t *rows, uint8_t *group) {
    const mr_layout layout = mr_layout_of(type);
    size_t row_bytes = mr_type_row_bytes(type, (size_t)depth), stride = mr_type_row_bytes(type, MR_GROUP);
    for (int first = 0; first < depth; first += MR_GROUP) {
        size_t n_chunks = (size_t)MR_MIN(MR_GROUP, depth - first) / MR_CHUNK;
        if (n_chunks < MR_GROUP_CHUNKS) memset(group, 0, mr_header_bytes(layout));
        for (int column = 0; column < MR_PANEL; column++) {
            pack_group(layout, rows + (size_t)column * row_bytes, n_chunks, column, group);
        }
        rows += stride;
        group += mr_group_bytes(layout, MR_GROUP);
    }
}

MR_INLINE void transpose(size_t size, size_t depth, const uint8_t *rows, uint8_t *panel) {
    for (size_t first = 0; first < depth; first += MR_CHUNK) {
        for (size_t column = 0; column < MR_PANEL; column++) {
            for (size_t i = first; i < first + MR_CHUNK; i++) {
                memcpy(panel + (i * MR_PANEL + column) * size, rows + (column * depth + i) * size, size);
            }
        }
    }
}

void mr_matrix_pack(const mr_matrix *matrix, int panel, const uint8_t *rows) {
    uint8_t *to = mr_matrix_panel(matrix, panel);
    switch (matrix->type) {
#define PACK_CASE(name, ...)                                                                                 \
    case MR_TYPE_##name: pack_quantized(MR_TYPE_##name, matrix->depth, rows, to); break;
        MR_EACH_QUANTIZED(PACK_CASE)
    case MR_TYPE_F32: transpose(sizeof(float), (size_t)matrix->depth, rows, to); break;
    case MR_TYPE_F16:
    case MR_TYPE_BF16: transpose(sizeof(uint16_t), (size_t)matrix->depth, rows, to); break;
    }
}
