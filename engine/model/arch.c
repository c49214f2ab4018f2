#include "engine/model/arch.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "kernels/elementary.h"
#include "kernels/layout.h"

/* Biases and a fused attn_qkv need no entry: the weights are taken as the file has them. */
static const struct {
    const char *name;
    mr_traits traits;
} known[] = {
    {"llama", {MR_ROPE_NEIGHBOURS, MR_SILU, .has_window = true}},
    {"qwen2", {MR_ROPE_HALVES, .activation = MR_SILU}},
    {"qwen3", {MR_ROPE_HALVES, MR_SILU, .head_norms = true}},
    {"gemma3",
     {MR_ROPE_HALVES, MR_GELU_TANH, .head_norms = true, .branch_norms = true, .scaled_input = true,
      .has_window = true, .window_period = 6}},
    {"phi3", {MR_ROPE_HALVES, MR_SILU, .fused_gate = true, .has_window = true}},
    {"gpt2", {MR_POSITION_TABLE, MR_GELU_TANH, .ungated = true, .layer_norms = true}},
    {"bert", {MR_POSITION_TABLE, MR_GELU_ERF, .ungated = true, .layer_norms = true, .is_encoder = true}},
};

typedef struct {
    const mr_gguf *gguf;
    const char *prefix;
    mr_error *err;
} reader;

#define REQUIRED (-1)

static bool read_number(const reader *in, const char *name, double fallback, double low, double high,
                        double *value) {
    char *key = mr_sprintf("%s.%s", in->prefix, name);
    *value = fallback;
    bool ok = mr_gguf_float(in->gguf, key, value, in->err);
    if (ok && fallback == REQUIRED && !mr_gguf_has(in->gguf, key)) {
        ok = mr_fail(in->err, MR_BAD_INPUT, "%s is missing: convert the model again", key);
    } else if (ok && !(*value >= low && *value <= high)) {
        ok = mr_fail(in->err, MR_BAD_INPUT, "%s is %.10g, but only %.10g to %.10g is supported", key, *value,
                     low, high);
    }
    free(key);
    return ok;
}

static bool read_size(const reader *in, const char *name, int fallback, int high, int multiple, int *size) {
    double value = 0;
    if (!read_number(in, name, fallback, 1, high, &value)) return false;
    *size = (int)value;
    if (*size == value && *size % multiple == 0) return true;
    return mr_fail(in->err, MR_BAD_INPUT, "%s.%s is %.10g, but must be a multiple of %d", in->prefix, name,
                   value, multiple);
}

static bool require(const reader *in, const char *name, double only) {
    double value = 0;
    return read_number(in, name, only, only, only, &value);
}

static bool read_count(const reader *in, const char *name, int high, int *count) {
    double value = 0;
    if (!read_number(in, name, 0, 0, high, &value)) return false;
    *count = (int)value;
    return *count == value ||
           mr_fail(in->err, MR_BAD_INPUT, "%s.%s is %.10g, but must be whole", in->prefix, name, value);
}

static bool require_switch(const reader *in, const char *name, bool only) {
    char *key = mr_sprintf("%s.%s", in->prefix, name);
    bool value = only;
    bool ok = mr_gguf_bool(in->gguf, key, &value, in->err) &&
              (value == only || mr_fail(in->err, MR_BAD_INPUT, "%s is %s, which is not supported", key,
                                        value ? "true" : "false"));
    free(key);
    return ok;
}

int mr_arch_score_divisor(const char *name, int n_layers, int width, int n_heads, int head_size) {
    enum { GEMMA_27B_LAYERS = 62 };
    return strcmp(name, "gemma3") == 0 && n_layers == GEMMA_27B_LAYERS ? MR_MAX(width / n_heads, 1)
                                                                       : head_size;
}

static bool read_heads(const reader *in, mr_arch *arch) {
    if (!read_size(in, "attention.head_count", REQUIRED, MR_MAX_HEADS, 1, &arch->n_heads) ||
        !read_size(in, "attention.head_count_kv", arch->n_heads, arch->n_heads, 1, &arch->n_kv_heads) ||
        !read_size(in, "attention.key_length", arch->width / arch->n_heads, MR_MAX_HEAD_SIZE,
                   arch->traits.head_norms ? MR_CHUNK : 2, &arch->head_size) ||
        !require(in, "attention.value_length", arch->head_size)) {
        return false;
    }
    int divisor =
        mr_arch_score_divisor(arch->name, arch->n_layers, arch->width, arch->n_heads, arch->head_size);
    arch->score_scale = 1 / sqrtf((float)divisor);
    if (arch->n_heads % arch->n_kv_heads == 0 && arch->n_heads * arch->head_size % MR_CHUNK == 0) return true;
    return mr_fail(
        in->err, MR_BAD_INPUT,
        "%d heads of size %d over %d KV heads are not supported: each KV head needs as many heads as the "
        "others, and the heads a multiple of %d values in all",
        arch->n_heads, arch->head_size, arch->n_kv_heads, MR_CHUNK);
}

static bool read_window(const reader *in, mr_arch *arch) {
    mr_traits *traits = &arch->traits;
    if (traits->has_window && !read_count(in, "attention.sliding_window", INT32_MAX, &arch->window))
        return false;
    return !traits->window_period ||
           (read_size(in, "attention.sliding_window_pattern", traits->window_period, INT32_MAX, 1,
                      &traits->window_period) &&
            read_number(in, "rope.freq_base_swa", 10000, 1, 1e15, &arch->rope.local_base));
}

/* yarn_attn_factor is not read: llama.cpp, whose key it is, also derives the magnitude from the factor. */
static bool read_yarn(const reader *in, mr_rope_settings *rope) {
    rope->yarn = true;
    rope->magnitude *= 1 + 0.1 * mr_log_e(rope->slowdown);
    return require(in, "rope.scaling.yarn_beta_fast", 32) && require(in, "rope.scaling.yarn_beta_slow", 1) &&
           require(in, "rope.scaling.yarn_ext_factor", 1) &&
           require(in, "rope.scaling.yarn_log_multiplier", 0) &&
           require_switch(in, "rope.scaling.yarn_truncate", true);
}

static bool read_scaling(const reader *in, mr_rope_settings *rope) {
    char *key = mr_sprintf("%s.rope.scaling.type", in->prefix);
    mr_str type = MR_STR("linear");
    bool ok = mr_gguf_string(in->gguf, key, &type, in->err);
    free(key);
    rope->slowdown = 1;
    if (!ok || mr_str_is(type, "none") || (rope->has_long && mr_str_is(type, "longrope"))) return ok;
    if (!mr_str_is(type, "linear") && !mr_str_is(type, "yarn")) {
        return mr_fail(in->err, MR_BAD_INPUT,
                       "RoPE scaling of type \"%.*s\" is not supported: only linear and yarn are",
                       (int)MR_MIN(type.size, 64), type.data);
    }
    return read_number(in, "rope.scale_linear", 1, 1, 1e6, &rope->slowdown) &&
           read_number(in, "rope.scaling.factor", rope->slowdown, 1, 1e6, &rope->slowdown) &&
           (!mr_str_is(type, "yarn") || read_yarn(in, rope));
}

static bool read_rope(const reader *in, mr_arch *arch) {
    mr_rope_settings *rope = &arch->rope;
    if (arch->traits.positions == MR_POSITION_TABLE) return true;
    rope->has_long = mr_gguf_tensor_find(in->gguf, "rope_factors_long.weight") != NULL;
    return read_size(in, "rope.dimension_count", arch->head_size, arch->head_size, 2, &rope->size) &&
           read_number(in, "rope.freq_base", 10000, 2, 1e15, &rope->base) &&
           read_number(in, "rope.scaling.attn_factor", 1, 0.1, 10, &rope->magnitude) &&
           read_size(in, "rope.scaling.original_context_length", arch->context_tokens, INT32_MAX, 1,
                     &rope->original_context) &&
           read_scaling(in, rope);
}

static bool read_pooling(const reader *in, mr_arch *arch) {
    enum { RANK = MR_POOLING_LAST + 1 };
    int type = 0;
    if (!read_count(in, "pooling_type", RANK, &type)) return false;
    if (type == RANK)
        return mr_fail(in->err, MR_BAD_INPUT, "the model is a reranker, which is not supported");
    arch->pooling = (mr_pooling)type;
    return true;
}

/* Keys that other models under the same architecture's name set, and that would change the answers. */
static bool check_unimplemented(const reader *in, const mr_arch *arch) {
    return require(in, "expert_count", 0) && require(in, "attn_logit_softcapping", 0) &&
           require(in, "final_logit_softcapping", 0) && require(in, "attention.scale", 0) &&
           require_switch(in, "attention.causal", !arch->traits.is_encoder);
}

const mr_traits *mr_arch_traits(const char *name) {
    for (size_t i = 0; i < MR_COUNT(known); i++) {
        if (strcmp(name, known[i].name) == 0) return &known[i].traits;
    }
    return NULL;
}

static bool find_known(const mr_gguf *gguf, mr_arch *arch, mr_error *err) {
    mr_str name = MR_STR("");
    if (!mr_gguf_string(gguf, "general.architecture", &name, err)) return false;
    mr_buf names = {0};
    for (size_t i = 0; i < MR_COUNT(known); i++) {
        if (mr_str_is(name, known[i].name)) *arch = (mr_arch){known[i].name, .traits = known[i].traits};
        mr_buf_printf(&names, "%s%s", i ? ", " : "", known[i].name);
    }
    if (!arch->name) {
        mr_error_set(err, MR_BAD_INPUT, "the architecture \"%.*s\" is not supported: these are: %s",
                     (int)MR_MIN(name.size, 64), name.data, mr_buf_str(&names).data);
    }
    mr_buf_free(&names);
    return arch->name != NULL;
}

bool mr_arch_read(const mr_gguf *gguf, mr_arch *arch, mr_error *err) {
    *arch = (mr_arch){0};
    const mr_gguf_tensor *embeddings = mr_gguf_tensor_find(gguf, "token_embd.weight");
    if (mr_gguf_tensor_count(gguf) == 0) {
        return mr_fail(err, MR_BAD_INPUT,
                       "the file holds no weights: a vocabulary alone serves only `tokenize`");
    }
    if (!find_known(gguf, arch, err)) return false;
    if (!embeddings || embeddings->rows < 1 || embeddings->rows > MR_MAX_MODEL_SIZE) {
        return mr_fail(err, MR_BAD_INPUT, "token_embd.weight is missing, or has not from 1 to %d rows",
                       MR_MAX_MODEL_SIZE);
    }
    arch->vocab_size = (int)embeddings->rows;

    const reader in = {gguf, arch->name, err};
    const char *epsilon_key =
        arch->traits.layer_norms ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
    double epsilon = 0;
    bool ok =
        read_size(&in, "block_count", REQUIRED, MR_MAX_LAYERS, 1, &arch->n_layers) &&
        read_size(&in, "embedding_length", REQUIRED, MR_MAX_MODEL_SIZE, MR_CHUNK, &arch->width) &&
        read_size(&in, "feed_forward_length", REQUIRED, MR_MAX_MODEL_SIZE, MR_CHUNK, &arch->ffn_width) &&
        read_size(&in, "context_length", REQUIRED, INT32_MAX, 1, &arch->context_tokens) &&
        read_number(&in, epsilon_key, REQUIRED, 0, 1, &epsilon) && check_unimplemented(&in, arch) &&
        read_heads(&in, arch) && read_window(&in, arch) && read_rope(&in, arch) && read_pooling(&in, arch);
    arch->norm_epsilon = (float)epsilon;
    return ok;
}

int mr_arch_window(const mr_arch *arch, int layer) {
    int period = arch->traits.window_period;
    return period && layer % period == period - 1 ? 0 : arch->window;
}

uint64_t mr_arch_hash(const mr_arch *arch) {
    const mr_rope_settings *rope = &arch->rope;
    const double shape[] = {arch->n_layers,     arch->width,      arch->ffn_width,
                            arch->n_heads,      arch->n_kv_heads, arch->head_size,
                            arch->norm_epsilon, arch->window,     arch->traits.window_period,
                            arch->pooling};
    const double turning[] = {rope->size,
                              rope->base,
                              rope->slowdown,
                              rope->yarn,
                              rope->magnitude,
                              rope->local_base,
                              rope->yarn || rope->has_long ? rope->original_context : 0};
    uint64_t hash = mr_hash(0, arch->name, strlen(arch->name));
    return mr_hash(mr_hash(hash, shape, sizeof shape), turning, sizeof turning);
}

const char *mr_pooling_name(mr_pooling pooling) {
    static const char *const names[] = {"none", "mean", "cls", "last"};
    return names[pooling];
}
