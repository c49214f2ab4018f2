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

/* Keeps a running sum in its register. Left alone, gcc regroups a block's additions, and spills. */
MR_INLINE vint pinned(vint sum) {
#ifndef MR_EMULATED
    __asm__("" : "+v"(sum));
#endif
    return sum;
}
