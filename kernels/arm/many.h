/* Arm's form for many rows, over a tier's own
 *     void arrange_codes(vbytes words[2])                two words of one vector, for multiply_quad
 *     vint arrange_scales(vint scales, size_t row)       for that row of a tile's sums
 *     const int8_t *arrange_rows(rows, n_rows, scratch)  the activations, a row every sizeof(mr_activations)
 *     void multiply_quad(n_rows, sums, words, inputs)    16 inputs of each row
 *     void restore_rows(n_rows, totals)                  so that a vector is one row again
 * and ROW_UNIT, the count that a tile's rows are a multiple of.
 *
 * The vector pipes are the limit here, so the loop spends none of their time on starting a sum. Codes are
 * centred as they are unpacked. A sum then runs on through a span, and is scaled after each block by the
 * difference from the next block's scale, which gives the same total:
 *
 *     s0 b0 + s1 b1 + s2 b2  =  (s0 - s1) b0 + (s1 - s2) (b0 + b1) + s2 (b0 + b1 + b2) */
#pragma once

#include "kernels/vector/tile.h"

typedef struct {
    vbytes words[MR_GROUP / MR_WORD][PANEL_VECTORS];
    vint differences[MR_MAX_BLOCKS][PANEL_VECTORS][ROW_UNIT];
} arranged_group;

MR_INLINE void arrange_group(mr_layout layout, const group_work *work, arranged_group *out) {
    const size_t span_blocks = (size_t)(layout.span / layout.block);
    for (size_t block = 0; block < work->n_blocks; block++) {
        bool ends_span = (block + 1) % span_blocks == 0 || block + 1 == work->n_blocks;
        for (size_t v = 0; v < PANEL_VECTORS; v++) {
            const uint8_t *packed = work->packed + block * block_bytes(layout) + v * sizeof(vbytes);
            vbytes words[MR_CHUNK_WORDS];
            UNROLL for (size_t w = 0; w < block_words(layout); w++) words[w] =
                unpack_word(layout, packed, w) - (uint8_t)mr_layout_centre(layout);
            UNROLL for (size_t w = 0; w < block_words(layout); w += 2) arrange_codes(words + w);
            UNROLL for (size_t w = 0; w < block_words(layout); w++)
                out->words[block * block_words(layout) + w][v] = words[w];
            if (layout.scales == MR_SCALES_F16) continue;
            vint difference = work->header->scales[block][v] -
                              (ends_span ? splat_int(0) : work->header->scales[block + 1][v]);
            UNROLL for (size_t r = 0; r < ROW_UNIT; r++) out->differences[block][v][r] =
                arrange_scales(difference, r);
        }
    }
}

MR_INLINE void arranged_tile(mr_layout layout, size_t n_rows, const group_work *work,
                             const arranged_group *group, const int8_t *inputs, size_t first_vector) {
    const size_t span_blocks = (size_t)(layout.span / layout.block);
    for (size_t first = 0; first < work->n_blocks; first += span_blocks) {
        tile_ints sums, totals;
        clear_tile(n_rows, sums);
        clear_tile(n_rows, totals);
        for (size_t block = first; block < MR_MIN(first + span_blocks, work->n_blocks); block++) {
            UNROLL for (size_t at = 0; at < block_words(layout); at += 4) {
                size_t word = block * block_words(layout) + at;
                multiply_quad(n_rows, sums, &group->words[word][first_vector], inputs + word * MR_WORD);
            }
            UNROLL for (size_t r = 0; r < n_rows; r++) {
                UNROLL for (size_t v = 0; v < TILE_VECTORS; v++) {
                    totals[r][v] +=
                        layout.scales == MR_SCALES_F16
                            ? sums[r][v]
                            : sums[r][v] * group->differences[block][first_vector + v][r % ROW_UNIT];
                }
            }
        }
        restore_rows(n_rows, totals);
        add_span(layout, n_rows, work, first / span_blocks, first_vector, totals);
    }
}

MR_INLINE void arranged_rows(mr_layout layout, size_t n_rows, group_work *work, const arranged_group *group,
                             prefetcher *ahead) {
    mr_activations scratch[TILE_ROWS];
    const int8_t *inputs = arrange_rows(work->rows, n_rows, scratch);
    for (size_t v = 0; v < PANEL_VECTORS; v += TILE_VECTORS) {
        prefetch(ahead, (size_t)(MR_GROUP / layout.block));
        arranged_tile(layout, n_rows, work, group, inputs, v);
    }
    work->rows += n_rows;
    work->out += n_rows * MR_PANEL;
}

/* Returns how many of the rows it has left. */
MR_INLINE size_t many_rows(mr_layout layout, group_work *work, size_t n_rows, prefetcher *ahead) {
    enum { FEWEST_ROWS = 8 }; /* below it, arranging costs more than it saves */
    if (n_rows < FEWEST_ROWS) return n_rows;
    arranged_group group;
    arrange_group(layout, work, &group);
    for (; n_rows >= TILE_ROWS; n_rows -= TILE_ROWS) arranged_rows(layout, TILE_ROWS, work, &group, ahead);
    for (; n_rows >= 2; n_rows -= 2) arranged_rows(layout, 2, work, &group, ahead);
    return n_rows;
}
