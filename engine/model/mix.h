/* The kinds of file that we write. A kind such as Q4_K_M is a mix of tensor types, with more bits where they
 * matter most. The mixes are llama.cpp's but for GPT-2's output, so that a name means the same size and
 * quality in both. */
#pragma once

#include "base/buf.h"
#include "kernels/types.h"

/* In the order of MR_QUANT_NAMES. */
typedef enum {
    MR_QUANT_NONE = -1,
    MR_QUANT_Q8_0,
    MR_QUANT_Q6_K,
    MR_QUANT_Q5_K_M,
    MR_QUANT_Q4_K_M,
    MR_QUANT_Q4_0,
    MR_QUANT_F16,
    MR_QUANT_BF16,
    MR_QUANT_F32,
} mr_quant;
#define MR_QUANT_NAMES "q8_0|q6_k|q5_k_m|q4_k_m|q4_0|f16|bf16|f32"

const char *mr_quant_name(mr_quant quant);
/* In any letter case. MR_QUANT_NONE for another name. */
mr_quant mr_quant_find(const char *name);
/* The value of general.file_type, which has a numbering of its own. */
uint32_t mr_quant_file_type(mr_quant quant);

typedef struct {
    mr_quant quant;
    int n_layers;
    bool shares_kv_heads;
    bool has_output; /* or else token_embd gives the logits too */
    bool is_gpt2;
} mr_mix;

/* The type for a tensor of this GGUF name and shape. Its rows are whole blocks of it. */
mr_type mr_mix_type(const mr_mix *mix, const char *name, int64_t rows, int64_t columns);
