/* Weights from floats into the types of a GGUF file. Only IEEE arithmetic is used, in a fixed order, so the
 * bytes are the same on every host. A change to them needs a new MR_CONVERT_VERSION. */
#pragma once

#include <stdbool.h>

#include "kernels/types.h"

/* `type` is F32, F16 or BF16. `in` may have any alignment. */
void mr_widen(mr_type type, const void *in, size_t count, float *out);

/* `type` is any but Q4_1 and IQ4_NL, and `count` a whole number of its blocks. False if a value is
 * not finite, or is beyond the range of the type or its scales. */
bool mr_quantize(mr_type type, const float *in, size_t count, void *out);
