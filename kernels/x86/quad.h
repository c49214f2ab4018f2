/* x86 broadcasts a word of activations straight from memory, at no cost to the vector units. */
#pragma once

#include "kernels/vector/vector.h"

typedef const int8_t *vquad;

MR_INLINE vquad load_quad(const int8_t *codes) {
    return codes;
}

MR_INLINE vint splat_word(vquad quad, int word) {
    int32_t value;
    memcpy(&value, quad + (size_t)word * MR_WORD, sizeof value);
    return splat_int(value);
}
