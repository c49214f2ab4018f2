/* The last include of a tier's source file: see vector.h. */
#pragma once

#include "kernels/vector/floats.h"
#include "kernels/vector/quantized.h"
#include "kernels/vector/rows.h"
#include "kernels/vector/spin.h"

#define DEFINE_TIER(name)                                                                                    \
    const mr_kernels mr_kernels_##name = {#name,                                                             \
                                          quantize,                                                          \
                                          multiply_quantized,                                                \
                                          multiply_floats,                                                   \
                                          rms_norm,                                                          \
                                          layer_norm,                                                        \
                                          silu_gate,                                                         \
                                          gelu,                                                              \
                                          maximum,                                                           \
                                          exp_sum,                                                           \
                                          to_f16,                                                            \
                                          widen,                                                             \
                                          spin}
