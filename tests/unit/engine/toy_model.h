/* A small model with seeded random weights and awkward sizes: heads that are no whole panel, a width that is
 * no whole group, a vocabulary that is no whole panel, biases, and several types in each layer. */
#pragma once

#include "engine/model/gguf_writer.h"
#include "kernels/compare.h"
#include "tests/unit/model/scratch.h"
#include "tests/unit/text/toy_vocab.h"

enum {
    TOY_LAYERS = 3,
    TOY_WIDTH = 96,
    TOY_FFN = 256,
    TOY_HEADS = 4,
    TOY_KV_HEADS = 2,
    TOY_HEAD_SIZE = 24,
    TOY_CONTEXT = 256
};

/* Ways to spoil it. */
typedef struct {
    const char *architecture;
    const char *key; /* gets `value` */
    uint32_t value;
    const char *extra_tensor, *missing_tensor, *nan_tensor, *huge_tensor;
} toy_flaws;

typedef struct {
    mr_gguf_writer *writer;
    toy_flaws flaws;
    mr_buf data;
} toy_builder;

static inline void toy_number(toy_builder *toy, const char *key, uint32_t value) {
    if (!toy->flaws.key || strcmp(key, toy->flaws.key) != 0) mr_gguf_put_u32(toy->writer, key, value);
}

static inline void toy_tensor(toy_builder *toy, int layer, const char *part, mr_type type, int columns,
                              int rows) {
    char *name = layer < 0 ? mr_strdup(part) : mr_sprintf("blk.%d.%s", layer, part);
    size_t n = (size_t)columns * (size_t)rows, bytes = mr_type_row_bytes(type, n);
    if (!mr_str_is(mr_str_of(toy->flaws.missing_tensor), name)) {
        mr_gguf_put_tensor(toy->writer, name, type, columns, rows);
        uint8_t *data = (uint8_t *)mr_buf_extend(&toy->data, bytes);
        mr_random_weights(mr_hash(0, name, strlen(name)), type, false, data, n);
        if (mr_str_is(mr_str_of(toy->flaws.nan_tensor), name))
            memset(data + bytes - mr_type_find(type)->block_bytes, 0xFF,
                   (size_t)mr_type_find(type)->block_bytes);
        if (mr_str_is(mr_str_of(toy->flaws.huge_tensor), name)) memset(data, 0x7F, bytes);
    }
    free(name);
}

static inline void toy_vocabulary(toy_builder *toy) {
    toy_vocab vocab;
    toy_init(&vocab, "gpt-2");
    mr_gguf_put_string(toy->writer, "tokenizer.ggml.model", vocab.spec.model);
    mr_gguf_put_string(toy->writer, "tokenizer.ggml.pre", vocab.spec.pre);
    mr_gguf_put_strings(toy->writer, "tokenizer.ggml.tokens", vocab.tokens, N_TOKENS);
    mr_gguf_put_strings(toy->writer, "tokenizer.ggml.merges", vocab.merges, MR_COUNT(vocab.merges));
    mr_gguf_put_ints(toy->writer, "tokenizer.ggml.token_type", vocab.types, N_TOKENS);
}

static inline void toy_finish(toy_builder *toy, const char *path) {
    mr_error err;
    if (!mr_gguf_writer_start(toy->writer, path, &err) ||
        !mr_gguf_writer_write(toy->writer, toy->data.data, toy->data.size, &err) ||
        !mr_gguf_writer_finish(toy->writer, &err)) {
        fail_msg("%s", err.message);
    }
    mr_gguf_writer_destroy(toy->writer);
    mr_buf_free(&toy->data);
}

static inline void toy_settings(toy_builder *toy) {
    mr_gguf_put_string(toy->writer, "general.architecture",
                       mr_str_of(toy->flaws.architecture ? toy->flaws.architecture : "llama"));
    toy_number(toy, "llama.block_count", TOY_LAYERS);
    toy_number(toy, "llama.context_length", TOY_CONTEXT);
    toy_number(toy, "llama.embedding_length", TOY_WIDTH);
    toy_number(toy, "llama.feed_forward_length", TOY_FFN);
    toy_number(toy, "llama.attention.head_count", TOY_HEADS);
    toy_number(toy, "llama.attention.head_count_kv", TOY_KV_HEADS);
    toy_number(toy, "tokenizer.ggml.eos_token_id", EOS);
    if (toy->flaws.key) mr_gguf_put_u32(toy->writer, toy->flaws.key, toy->flaws.value);
    mr_gguf_put_f32(toy->writer, "llama.attention.layer_norm_rms_epsilon", 1e-5F);
    toy_vocabulary(toy);
}

static inline void write_toy_model(const char *path, toy_flaws flaws) {
    static const mr_type narrow[] = {MR_TYPE_Q4_0, MR_TYPE_Q5_0, MR_TYPE_Q4_1,   MR_TYPE_Q8_0,
                                     MR_TYPE_F16,  MR_TYPE_Q5_1, MR_TYPE_IQ4_NL, MR_TYPE_BF16};
    static const mr_type wide[TOY_LAYERS] = {MR_TYPE_Q4_K, MR_TYPE_Q6_K, MR_TYPE_Q5_K};
    toy_builder toy = {mr_gguf_writer_create(), flaws, {0}};
    toy_settings(&toy);
    toy_tensor(&toy, -1, "token_embd.weight", MR_TYPE_Q4_0, TOY_WIDTH, N_TOKENS);
    toy_tensor(&toy, -1, "output_norm.weight", MR_TYPE_F32, TOY_WIDTH, 1);
    if (flaws.extra_tensor) toy_tensor(&toy, -1, flaws.extra_tensor, MR_TYPE_F32, TOY_WIDTH, 1);
    for (int i = 0; i < TOY_LAYERS; i++) {
        toy_tensor(&toy, i, "attn_norm.weight", MR_TYPE_F32, TOY_WIDTH, 1);
        toy_tensor(&toy, i, "attn_q.weight", narrow[i], TOY_WIDTH, TOY_WIDTH);
        toy_tensor(&toy, i, "attn_k.weight", narrow[i + 1], TOY_WIDTH, TOY_KV_HEADS * TOY_HEAD_SIZE);
        toy_tensor(&toy, i, "attn_k.bias", MR_TYPE_F32, TOY_KV_HEADS * TOY_HEAD_SIZE, 1);
        toy_tensor(&toy, i, "attn_v.weight", narrow[i + 2], TOY_WIDTH, TOY_KV_HEADS * TOY_HEAD_SIZE);
        toy_tensor(&toy, i, "attn_output.weight", narrow[i + 3], TOY_WIDTH, TOY_WIDTH);
        toy_tensor(&toy, i, "ffn_norm.weight", MR_TYPE_F16, TOY_WIDTH, 1);
        toy_tensor(&toy, i, "ffn_gate.weight", narrow[(i + 5) % 8], TOY_WIDTH, TOY_FFN);
        toy_tensor(&toy, i, "ffn_up.weight", narrow[i], TOY_WIDTH, TOY_FFN);
        toy_tensor(&toy, i, "ffn_down.weight", wide[i], TOY_FFN, TOY_WIDTH);
    }
    toy_finish(&toy, path);
}

/* A group's set-up: "toy.gguf" in a scratch folder. */
static inline int enter_scratch_with_model(void **state) {
    int status = enter_scratch(state);
    if (status == 0) write_toy_model("toy.gguf", (toy_flaws){0});
    return status;
}
