/* A Hugging Face folder's description of its model: config.json, and sentence-transformers' pooling. */
#pragma once

#include "engine/model/arch.h"
#include "engine/model/gguf_writer.h"
#include "engine/model/hf_rope.h"

typedef struct {
    const char *architecture; /* GGUF's name for it */
    mr_traits traits;
    int n_layers, width, ffn_width, n_heads, n_kv_heads, head_size, n_vocabulary, context_tokens;
    int window;
    int n_token_types;
    double norm_epsilon;
    bool tied_output, qkv_bias, attention_out_bias, ffn_bias;
    mr_pooling pooling;
    mr_hf_rope rope;
    double local_rope_base;
} mr_hf_config;

/* Refuses, by name, each setting that would change the answers and that we do not support. */
bool mr_hf_config_load(const char *folder, mr_hf_config *config, mr_error *err);

void mr_hf_config_put(const mr_hf_config *config, mr_gguf_writer *writer);
