#include "engine/model/mix.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"

enum { LAYERS_OF_70B = 80 };

static const struct {
    const char *name;
    uint32_t file_type;
    mr_type usual;
    mr_type output;    /* the matrix that gives the logits */
    mr_type sensitive; /* values and the feed-forward's way down, in about half of the layers */
} quants[] = {
    [MR_QUANT_Q8_0] = {"q8_0", 7, MR_TYPE_Q8_0, MR_TYPE_Q8_0, MR_TYPE_Q8_0},
    [MR_QUANT_Q6_K] = {"q6_k", 18, MR_TYPE_Q6_K, MR_TYPE_Q6_K, MR_TYPE_Q6_K},
    [MR_QUANT_Q5_K_M] = {"q5_k_m", 17, MR_TYPE_Q5_K, MR_TYPE_Q6_K, MR_TYPE_Q6_K},
    [MR_QUANT_Q4_K_M] = {"q4_k_m", 15, MR_TYPE_Q4_K, MR_TYPE_Q6_K, MR_TYPE_Q6_K},
    [MR_QUANT_Q4_0] = {"q4_0", 2, MR_TYPE_Q4_0, MR_TYPE_Q6_K, MR_TYPE_Q4_0},
    [MR_QUANT_F16] = {"f16", 1, MR_TYPE_F16, MR_TYPE_F16, MR_TYPE_F16},
    [MR_QUANT_BF16] = {"bf16", 32, MR_TYPE_BF16, MR_TYPE_BF16, MR_TYPE_BF16},
    [MR_QUANT_F32] = {"f32", 0, MR_TYPE_F32, MR_TYPE_F32, MR_TYPE_F32},
};

const char *mr_quant_name(mr_quant quant) {
    return quants[quant].name;
}

mr_quant mr_quant_find(const char *name) {
    for (size_t i = 0; i < MR_COUNT(quants); i++) {
        if (strcasecmp(name, quants[i].name) == 0) return (mr_quant)i;
    }
    return MR_QUANT_NONE;
}

uint32_t mr_quant_file_type(mr_quant quant) {
    return quants[quant].file_type;
}

/* The first and the last eighth of the layers, and every third one between. */
static bool is_sensitive(long layer, int n_layers) {
    return layer < n_layers / 8 || layer >= 7 * n_layers / 8 || (layer - n_layers / 8) % 3 == 2;
}

static mr_type wanted_type(const mr_mix *mix, const char *name) {
    mr_type usual = quants[mix->quant].usual;
    if (strcmp(name, mix->has_output ? "output.weight" : "token_embd.weight") == 0) {
        /* With six bits there, GPT-2's perplexity is a third higher. */
        mr_type output = quants[mix->quant].output;
        return mix->is_gpt2 && output == MR_TYPE_Q6_K ? MR_TYPE_Q8_0 : output;
    }
    if (strncmp(name, "blk.", 4) != 0) return usual;

    char *role = NULL;
    long layer = strtol(name + 4, &role, 10);
    bool has_values = strcmp(role, ".attn_v.weight") == 0 || strcmp(role, ".attn_qkv.weight") == 0;
    if (!has_values && strcmp(role, ".ffn_down.weight") != 0) return usual;
    if (is_sensitive(layer, mix->n_layers)) return quants[mix->quant].sensitive;
    /* Eight heads share each value of a 70B model, so a fifth bit for them costs little. */
    bool is_70b = mix->n_layers == LAYERS_OF_70B && mix->shares_kv_heads;
    return has_values && is_70b && usual == MR_TYPE_Q4_K ? MR_TYPE_Q5_K : usual;
}

/* For rows that are not whole blocks of `type`: one with shorter blocks that is at least as exact. */
static mr_type fallback(mr_type type) {
    switch (type) {
    case MR_TYPE_Q4_K: return MR_TYPE_Q5_0;
    case MR_TYPE_Q5_K: return MR_TYPE_Q5_1;
    case MR_TYPE_Q6_K: return MR_TYPE_Q8_0;
    default: return MR_TYPE_F16;
    }
}

mr_type mr_mix_type(const mr_mix *mix, const char *name, int64_t rows, int64_t columns) {
    if (rows == 1 || strcmp(name, "position_embd.weight") == 0 || strcmp(name, "token_types.weight") == 0) {
        return MR_TYPE_F32;
    }
    mr_type type = wanted_type(mix, name);
    while (columns % mr_type_find(type)->block_values != 0) type = fallback(type);
    return type;
}
