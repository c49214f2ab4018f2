#include "kernels/types.h"

#include <string.h>

#include "base/alloc.h"
#include "kernels/layout.h"

static const mr_type_info types[] = {
    {MR_TYPE_F32, "F32", 1, 4},       {MR_TYPE_F16, "F16", 1, 2},       {MR_TYPE_BF16, "BF16", 1, 2},
    {MR_TYPE_Q4_0, "Q4_0", 32, 18},   {MR_TYPE_Q4_1, "Q4_1", 32, 20},   {MR_TYPE_Q5_0, "Q5_0", 32, 22},
    {MR_TYPE_Q5_1, "Q5_1", 32, 24},   {MR_TYPE_Q8_0, "Q8_0", 32, 34},   {MR_TYPE_IQ4_NL, "IQ4_NL", 32, 18},
    {MR_TYPE_Q4_K, "Q4_K", 256, 144}, {MR_TYPE_Q5_K, "Q5_K", 256, 176}, {MR_TYPE_Q6_K, "Q6_K", 256, 210},
};

const mr_type_info *mr_type_find(uint32_t id) {
    for (size_t i = 0; i < MR_COUNT(types); i++) {
        if ((uint32_t)types[i].type == id) return &types[i];
    }
    return NULL;
}

size_t mr_type_row_bytes(mr_type type, size_t n_values) {
    const mr_type_info *info = mr_type_find(type);
    return n_values / (size_t)info->block_values * (size_t)info->block_bytes;
}

/* Looks at 16 bits of every `stride` bytes, for an exponent of all ones. */
static bool are_finite(const uint8_t *bytes, size_t size, size_t stride, uint16_t exponent) {
    bool finite = true;
    for (size_t at = 0; at < size; at += stride) {
        uint16_t bits;
        memcpy(&bits, bytes + at, sizeof bits);
        finite &= (bits & exponent) != exponent;
    }
    return finite;
}

/* Codes are integers, so of a quantized block only the F16 scale and minimum can be anything else. */
bool mr_type_is_finite(mr_type type, const uint8_t *bytes, size_t size) {
    const uint16_t exponent = type == MR_TYPE_F32 || type == MR_TYPE_BF16 ? 0x7F80 : 0x7C00;
    const size_t stride = (size_t)mr_type_find(type)->block_bytes;
    const size_t at = type == MR_TYPE_F32 || type == MR_TYPE_Q6_K ? stride - 2 : 0;
    return are_finite(bytes + at, size, stride, exponent) &&
           (!mr_layout_of(type).has_minimums || are_finite(bytes + 2, size, stride, exponent));
}
