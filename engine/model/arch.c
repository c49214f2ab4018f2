#include "engine/model/arch.h"

#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "kernels/layout.h"

/* What a file does not say. Biases need no entry: the forward pass adds those that the file has. */
static const mr_arch known[] = {
    {.name = "llama"},
    {.name = "qwen2", .rope_halves = true},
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

static bool read_heads(const reader *in, mr_arch *arch) {
    if (!read_size(in, "attention.head_count", REQUIRED, MR_MAX_HEADS, 1, &arch->n_heads) ||
        !read_size(in, "attention.head_count_kv", arch->n_heads, arch->n_heads, 1, &arch->n_kv_heads) ||
        !read_size(in, "attention.key_length", arch->width / arch->n_heads, MR_MAX_HEAD_SIZE, 2,
                   &arch->head_size) ||
        !require(in, "attention.value_length", arch->head_size)) {
        return false;
    }
    if (arch->n_heads % arch->n_kv_heads == 0 && arch->n_heads * arch->head_size % MR_CHUNK == 0) return true;
    return mr_fail(
        in->err, MR_BAD_INPUT,
        "%d heads of size %d over %d KV heads are not supported: each KV head needs as many heads as the "
        "others, and the heads a multiple of %d values in all",
        arch->n_heads, arch->head_size, arch->n_kv_heads, MR_CHUNK);
}

static bool read_rope(const reader *in, mr_arch *arch) {
    char *key = mr_sprintf("%s.rope.scaling.type", in->prefix);
    mr_str scaling = MR_STR("linear");
    bool ok = mr_gguf_string(in->gguf, key, &scaling, in->err);
    free(key);
    if (!ok) return false;
    arch->rope_slowdown = 1;
    if (mr_str_is(scaling, "linear")) {
        if (!read_number(in, "rope.scale_linear", 1, 1, 1e6, &arch->rope_slowdown) ||
            !read_number(in, "rope.scaling.factor", arch->rope_slowdown, 1, 1e6, &arch->rope_slowdown)) {
            return false;
        }
    } else if (!mr_str_is(scaling, "none")) {
        return mr_fail(in->err, MR_BAD_INPUT,
                       "RoPE scaling of type \"%.*s\" is not supported: only linear is",
                       (int)MR_MIN(scaling.size, 64), scaling.data);
    }
    return read_size(in, "rope.dimension_count", arch->head_size, arch->head_size, 2, &arch->rope_size) &&
           read_number(in, "rope.freq_base", 10000, 1, 1e15, &arch->rope_base) &&
           require(in, "rope.scaling.attn_factor", 1);
}

static bool find_known(const mr_gguf *gguf, mr_arch *arch, mr_error *err) {
    mr_str name = MR_STR("");
    if (!mr_gguf_string(gguf, "general.architecture", &name, err)) return false;
    mr_buf names = {0};
    for (size_t i = 0; i < MR_COUNT(known); i++) {
        if (mr_str_is(name, known[i].name)) *arch = known[i];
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
    double epsilon = 0;
    bool ok =
        read_size(&in, "block_count", REQUIRED, MR_MAX_LAYERS, 1, &arch->n_layers) &&
        read_size(&in, "embedding_length", REQUIRED, MR_MAX_MODEL_SIZE, MR_CHUNK, &arch->width) &&
        read_size(&in, "feed_forward_length", REQUIRED, MR_MAX_MODEL_SIZE, MR_CHUNK, &arch->ffn_width) &&
        read_size(&in, "context_length", REQUIRED, INT32_MAX, 1, &arch->context_tokens) &&
        read_number(&in, "attention.layer_norm_rms_epsilon", REQUIRED, 0, 1, &epsilon) &&
        require(&in, "expert_count", 0) && read_heads(&in, arch) && read_rope(&in, arch);
    arch->norm_epsilon = (float)epsilon;
    return ok;
}

uint64_t mr_arch_hash(const mr_arch *arch) {
    const double values[] = {arch->n_layers,    arch->width,     arch->ffn_width,    arch->n_heads,
                             arch->n_kv_heads,  arch->head_size, arch->norm_epsilon, arch->rope_size,
                             arch->rope_halves, arch->rope_base, arch->rope_slowdown};
    return mr_hash(mr_hash(0, arch->name, strlen(arch->name)), values, sizeof values);
}
