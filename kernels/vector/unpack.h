/* Reading a packed group (see layout.h) into vectors. */
#pragma once

#include "kernels/vector/vector.h"

/* A group's header, in the form that the tile loop wants. */
typedef struct {
    vfloat steps[MR_GROUP_CHUNKS][PANEL_VECTORS]; /* with integer scales, only the first row */
    vfloat minimums[MR_GROUP_CHUNKS][PANEL_VECTORS];
    vint scales[MR_MAX_BLOCKS][PANEL_VECTORS];
} unpacked_header;

MR_INLINE void unpack_block_header(mr_layout layout, const void *group, int block, size_t v,
                                   unpacked_header *out) {
    const size_t column = v * LANES;
    vint scale;
    vfloat minimum = {0};
    if (layout.scales == MR_SCALES_I8) {
        const mr_header_i8 *header = group;
        scale = load_i8(header->scales[block] + column);
        if (layout.has_minimums) {
            minimum = -load_f16(header->minimum_step + column) *
                      to_float(load_i8(header->scales[MR_GROUP_CHUNKS + block] + column));
        }
    } else {
        const mr_header_i16 *header = group;
        scale = load_i16(header->scales[block] + column);
        if (layout.has_minimums) minimum = load_f16(header->minimums[block] + column);
    }
    out->scales[block][v] = dot_scale_form(layout, scale);
    if (layout.has_minimums) {
        out->minimums[block][v] =
            fused(out->steps[0][v], to_float(scale * mr_layout_centre(layout)), minimum);
    }
}

MR_INLINE void unpack_header(mr_layout layout, const void *group, unpacked_header *out) {
    for (size_t v = 0; v < PANEL_VECTORS; v++) {
        if (layout.scales == MR_SCALES_F16) {
            const mr_header_f16 *header = group;
            UNROLL for (int i = 0; i < MR_GROUP_CHUNKS; i++) out->steps[i][v] =
                load_f16(header->scales[i] + v * LANES);
            continue;
        }
        out->steps[0][v] = layout.scales == MR_SCALES_I8
                               ? load_f16(((const mr_header_i8 *)group)->step + v * LANES)
                               : load(((const mr_header_i16 *)group)->step + v * LANES);
        UNROLL for (int i = 0; i < MR_GROUP / layout.block; i++)
            unpack_block_header(layout, group, i, v, out);
    }
}

/* Moves bit `from` of each byte to bit `to`, and keeps the bits in `mask`. */
MR_INLINE vbytes move_bits(vbytes bytes, int from, int to, uint8_t mask) {
    return (vbytes)(from > to ? (vbits)bytes >> (from - to) : (vbits)bytes << (to - from)) & mask;
}

/* One vector of one word of a block. `block` points at the vector's place in the block's first unit. */
MR_INLINE vbytes unpack_word(mr_layout layout, const uint8_t *block, size_t word) {
    static const int8_t iq4_values[] = {MR_IQ4_VALUES};
    const size_t unit = MR_UNIT_BYTES;
    if (layout.bits == 8) return signed_form(load_bytes(block + word * unit));
    if (layout.bits == 6) {
        if (word < 3) return load_bytes(block + word * unit) & 63;
        return load_bytes(block) >> 6 | move_bits(load_bytes(block + unit), 6, 2, 0x0C) |
               move_bits(load_bytes(block + 2 * unit), 6, 4, 0x30);
    }
    vbytes pair = load_bytes(block + word % 4 * unit);
    vbytes nibbles = word < 4 ? pair & 15 : pair >> 4;
    if (layout.bits == 5) return nibbles | move_bits(load_bytes(block + 4 * unit), (int)word, 4, 0x10);
    return layout.scales == MR_SCALES_F16 ? signed_form(look_up(iq4_values, nibbles)) : nibbles;
}

MR_INLINE size_t block_words(mr_layout layout) {
    return (size_t)layout.block / MR_WORD;
}

MR_INLINE size_t block_bytes(mr_layout layout) {
    return mr_chunk_bytes(layout) * (size_t)layout.block / MR_CHUNK;
}

/* A group's codes, a byte each: 8 KiB, which stay in the first-level cache while rows stream past. */
typedef struct {
    vbytes words[MR_GROUP / MR_WORD][PANEL_VECTORS];
} unpacked_codes;

MR_INLINE void unpack_codes(mr_layout layout, const uint8_t *codes, size_t n_blocks, unpacked_codes *out) {
    for (size_t block = 0; block < n_blocks; block++, codes += block_bytes(layout)) {
        for (size_t v = 0; v < PANEL_VECTORS; v++) {
            UNROLL for (size_t word = 0; word < block_words(layout); word++) {
                out->words[block * block_words(layout) + word][v] =
                    unpack_word(layout, codes + v * sizeof(vbytes), word);
            }
        }
    }
}
