/* The config.json of a Llama model in Hugging Face's format. */
#pragma once

#include "engine/model/gguf_writer.h"

typedef enum { MR_HF_ROPE_PLAIN, MR_HF_ROPE_LINEAR, MR_HF_ROPE_LLAMA3 } mr_hf_rope;

typedef struct {
    int n_layers, width, ffn_width, n_heads, n_kv_heads, head_size, n_vocabulary, context_tokens;
    double norm_epsilon;
    bool tied_output, attention_bias, ffn_bias;

    mr_hf_rope rope;
    double rope_base;
    double rope_factor;                       /* linear and llama3 */
    double rope_low, rope_high, rope_context; /* llama3 */
} mr_hf_config;

/* Refuses, by name, each setting that would change the answers and that we do not support. */
bool mr_hf_config_load(const char *folder, mr_hf_config *config, mr_error *err);

void mr_hf_config_put(const mr_hf_config *config, mr_gguf_writer *writer);

/* For llama3: what the angle of a head's pair of values is divided by. */
float mr_hf_config_rope_divisor(const mr_hf_config *config, int pair);
