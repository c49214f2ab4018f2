#include "kernels/matrix.h"

#include <math.h>

#include "base/alloc.h"
#include "kernels/half.h"

mr_matrix mr_matrix_shape(mr_type type, int depth, int n_columns) {
    mr_matrix matrix = {.type = type, .depth = depth, .n_columns = n_columns};
    mr_layout layout = mr_layout_of(type);
    matrix.panel_bytes = layout.bits ? (size_t)MR_CEIL_DIV(depth, MR_GROUP) * mr_header_bytes(layout) +
                                           (size_t)(depth / MR_CHUNK) * mr_chunk_bytes(layout)
                                     : MR_PANEL * mr_type_row_bytes(type, (size_t)depth);
    return matrix;
}

int mr_matrix_panels(const mr_matrix *matrix) {
    return MR_CEIL_DIV(matrix->n_columns, MR_PANEL);
}

size_t mr_matrix_bytes(const mr_matrix *matrix) {
    return (size_t)mr_matrix_panels(matrix) * matrix->panel_bytes;
}

float mr_float_at(mr_type type, const void *values, size_t index) {
    if (type == MR_TYPE_F32) return ((const float *)values)[index];
    uint16_t half = ((const uint16_t *)values)[index];
    return type == MR_TYPE_F16 ? mr_f16_to_float(half) : mr_bf16_to_float(half);
}

/* `bytes` points at the column's place in the chunk's first unit. */
static int code_at(mr_layout layout, const uint8_t *bytes, size_t word) {
    static const int8_t iq4_values[] = {MR_IQ4_VALUES};
    const size_t unit = MR_UNIT_BYTES;
    if (layout.bits == 8) return (int8_t)bytes[word * unit];
    if (layout.bits == 6) {
        bytes += word / 4 * 3 * unit;
        if (word % 4 < 3) return bytes[word % 4 * unit] & 63;
        return bytes[0] >> 6 | (bytes[unit] >> 6) << 2 | (bytes[2 * unit] >> 6) << 4;
    }
    int nibble = bytes[word % 4 * unit] >> (word / 4 * 4) & 15;
    if (layout.bits == 5) return nibble | (bytes[4 * unit] >> word & 1) << 4;
    return layout.scales == MR_SCALES_F16 ? iq4_values[nibble] : nibble;
}

typedef struct {
    float step, minimum;
    int scale;
} block_header;

static block_header header_at(mr_layout layout, const void *group, int block, int column) {
    block_header at = {.scale = 1};
    if (layout.scales == MR_SCALES_I8) {
        const mr_header_i8 *header = group;
        at.step = mr_f16_to_float(header->step[column]);
        at.scale = (int)header->scales[block][column];
        if (layout.has_minimums) {
            at.minimum = -mr_f16_to_float(header->minimum_step[column]) *
                         (float)header->scales[MR_GROUP_CHUNKS + block][column];
        }
    } else if (layout.scales == MR_SCALES_I16) {
        const mr_header_i16 *header = group;
        at.step = header->step[column];
        at.scale = header->scales[block][column];
        if (layout.has_minimums) at.minimum = mr_f16_to_float(header->minimums[block][column]);
    } else {
        at.step = mr_f16_to_float(((const mr_header_f16 *)group)->scales[block][column]);
    }
    if (layout.has_minimums)
        at.minimum = fmaf(at.step, (float)(at.scale * mr_layout_centre(layout)), at.minimum);
    return at;
}

void mr_weights_unpack(mr_layout layout, const uint8_t *group, int n_inputs, int column, mr_weights *out) {
    const uint8_t *codes = group + mr_header_bytes(layout) + (size_t)column * MR_WORD;
    int centre = mr_layout_centre(layout);
    for (int first = 0; first < n_inputs; first += layout.block) {
        block_header block = header_at(layout, group, first / layout.block, column);
        size_t chunk = (size_t)first / MR_CHUNK;
        out->steps[chunk] = block.step;
        out->minimums[chunk] = block.minimum;
        for (size_t i = (size_t)first; i < (size_t)first + (size_t)layout.block; i++) {
            int code =
                code_at(layout, codes + chunk * mr_chunk_bytes(layout) + i % MR_WORD, i % MR_CHUNK / MR_WORD);
            out->weights[i] = (int16_t)(block.scale * (code - centre));
        }
    }
}

void mr_matrix_column(const mr_matrix *matrix, int column, float *out) {
    const uint8_t *panel = mr_matrix_panel(matrix, column / MR_PANEL);
    mr_layout layout = mr_layout_of(matrix->type);
    column %= MR_PANEL;
    if (!layout.bits) {
        for (int i = 0; i < matrix->depth; i++) {
            out[i] = mr_float_at(matrix->type, panel, (size_t)i * MR_PANEL + (size_t)column);
        }
        return;
    }
    for (int first = 0; first < matrix->depth; first += MR_GROUP, panel += mr_group_bytes(layout, MR_GROUP)) {
        int n = MR_MIN(MR_GROUP, matrix->depth - first);
        mr_weights group = {0};
        mr_weights_unpack(layout, panel, n, column, &group);
        for (int i = 0; i < n; i++) {
            out[first + i] =
                group.steps[i / MR_CHUNK] * (float)group.weights[i] + group.minimums[i / MR_CHUNK];
        }
    }
}
