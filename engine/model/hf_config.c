#include "engine/model/hf_config.h"

#include <string.h>

#include "base/alloc.h"
#include "engine/model/hf_pooling.h"
#include "engine/model/hf_settings.h"

/* ---- What each family has of its own ---- */

static bool read_attention_bias(const json_t *json, mr_hf_config *config, mr_error *err) {
    bool ok = mr_hf_read_switch(json, "attention_bias", &config->qkv_bias, err);
    config->attention_out_bias = config->qkv_bias;
    return ok;
}

static bool read_llama(const json_t *json, mr_hf_config *config, mr_error *err) {
    bool sees_all = json_number_value(json_object_get(json, "sliding_window")) >= config->context_tokens;
    return (sees_all || mr_json_require_unset(json, "sliding_window", err)) &&
           mr_json_require_unset(json, "rope_interleaved", err) && read_attention_bias(json, config, err) &&
           mr_hf_read_switch(json, "mlp_bias", &config->ffn_bias, err);
}

/* A null means no window, where an absent key means the default. */
static bool read_window(const json_t *json, mr_hf_config *config, mr_error *err) {
    const json_t *window = json_object_get(json, "sliding_window");
    if (json_is_null(window)) config->window = 0;
    return !window || json_is_null(window) ||
           mr_hf_read_count(json, "sliding_window", INT32_MAX, &config->window, err);
}

static bool read_mistral(const json_t *json, mr_hf_config *config, mr_error *err) {
    return mr_json_require_unset(json, "layer_types", err) && read_window(json, config, err);
}

static bool read_qwen2(const json_t *json, mr_hf_config *config, mr_error *err) {
    (void)config;
    return mr_json_require_unset(json, "use_sliding_window", err);
}

static bool read_qwen3(const json_t *json, mr_hf_config *config, mr_error *err) {
    return read_qwen2(json, config, err) && read_attention_bias(json, config, err);
}

/* GGUF can say only that every nth layer sees everything. */
static bool read_window_period(const json_t *json, mr_hf_config *config, mr_error *err) {
    const json_t *types = mr_json_member(json, "layer_types");
    int *period = &config->traits.window_period;
    if (!types) return mr_hf_read_count(json, "sliding_window_pattern", INT32_MAX, period, err);
    *period = config->n_layers + 1;
    for (int i = 0; i < config->n_layers; i++) {
        mr_str type = mr_json_text(json_array_get(types, (size_t)i));
        if (mr_str_is(type, "full_attention")) *period = MR_MIN(*period, i + 1);
        if (!mr_str_is(type, (i + 1) % *period ? "sliding_attention" : "full_attention"))
            return mr_json_refuse(json, "layer_types", err);
    }
    return true;
}

static bool read_gemma3(const json_t *json, mr_hf_config *config, mr_error *err) {
    const json_t *local = mr_json_member(mr_json_member(json, "rope_parameters"), "sliding_attention");
    int divisor = 256;
    if (!mr_hf_read_count(json, "query_pre_attn_scalar", INT32_MAX, &divisor, err)) return false;
    if (divisor != mr_arch_score_divisor(config->architecture, config->n_layers, config->width,
                                         config->n_heads, config->head_size)) {
        return mr_fail(err, MR_BAD_INPUT, "query_pre_attn_scalar is %d, which GGUF cannot say of this shape",
                       divisor);
    }
    return mr_json_require_unset(json, "attn_logit_softcapping", err) &&
           mr_json_require_unset(json, "final_logit_softcapping", err) &&
           mr_json_require_unset(json, "use_bidirectional_attention", err) &&
           mr_json_require_unset(json, "attention_bias", err) &&
           mr_hf_require_text(local, "rope_type", "default", err) &&
           mr_hf_read_positive(json, "rope_local_base_freq", &config->local_rope_base, err) &&
           mr_hf_read_positive(local, "rope_theta", &config->local_rope_base, err) &&
           mr_hf_read_count(json, "sliding_window", INT32_MAX, &config->window, err) &&
           read_window_period(json, config, err);
}

static bool read_gpt2(const json_t *json, mr_hf_config *config, mr_error *err) {
    (void)config;
    return mr_hf_require_true(json, "scale_attn_weights", err) &&
           mr_json_require_unset(json, "scale_attn_by_inverse_layer_idx", err);
}

static bool read_bert(const json_t *json, mr_hf_config *config, mr_error *err) {
    return mr_hf_require_text(json, "position_embedding_type", "absolute", err) &&
           mr_json_require_unset(json, "is_decoder", err) &&
           mr_hf_read_count(json, "type_vocab_size", MR_MAX_TENSOR_SIDE, &config->n_token_types, err);
}

/* ---- The families ---- */

typedef struct {
    const char *n_layers, *width, *ffn_width, *n_heads, *context_tokens, *norm_epsilon, *activation;
} key_names;

#define SIZE_KEYS                                                                                            \
    "num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "max_position_embeddings"
static const key_names llama_keys = {SIZE_KEYS, "rms_norm_eps", "hidden_act"};
static const key_names gemma_keys = {SIZE_KEYS, "rms_norm_eps", "hidden_activation"};
static const key_names bert_keys = {SIZE_KEYS, "layer_norm_eps", "hidden_act"};
static const key_names gpt2_keys = {
    "n_layer", "n_embd", "n_inner", "n_head", "n_positions", "layer_norm_epsilon", "activation_function"};

typedef struct {
    const char *model_type;
    const char *classes[4]; /* those that add no head of another kind */
    const key_names *keys;
    const char *activation;
    bool (*read)(const json_t *json, mr_hf_config *config, mr_error *err);
    mr_hf_config defaults; /* transformers' */
} family;

#define ALL_BIASES .qkv_bias = true, .attention_out_bias = true, .ffn_bias = true

/* clang-format off */
static const family families[] = {
    {"llama", {"LlamaForCausalLM", "LLaMAForCausalLM", "LlamaModel"}, &llama_keys, "silu", read_llama,
     {"llama", .context_tokens = 2048, .norm_epsilon = 1e-6, .rope.base = 1e4}},
    {"mistral", {"MistralForCausalLM", "MistralModel"}, &llama_keys, "silu", read_mistral,
     {"llama", .n_kv_heads = 8, .context_tokens = 131072, .window = 4096, .norm_epsilon = 1e-6,
      .rope.base = 1e4}},
    {"qwen2", {"Qwen2ForCausalLM", "Qwen2Model"}, &llama_keys, "silu", read_qwen2,
     {"qwen2", .context_tokens = 32768, .norm_epsilon = 1e-6, .qkv_bias = true, .rope.base = 1e4}},
    {"qwen3", {"Qwen3ForCausalLM", "Qwen3Model"}, &llama_keys, "silu", read_qwen3,
     {"qwen3", .head_size = 128, .context_tokens = 32768, .norm_epsilon = 1e-6, .rope.base = 1e4}},
    {"gemma3_text", {"Gemma3ForCausalLM", "Gemma3TextModel", "Gemma3ForConditionalGeneration"}, &gemma_keys,
     "gelu_pytorch_tanh", read_gemma3,
     {"gemma3", .n_heads = 8, .n_kv_heads = 4, .head_size = 256, .n_vocabulary = 262208,
      .context_tokens = 131072, .window = 4096, .norm_epsilon = 1e-6, .tied_output = true, .rope.base = 1e6,
      .local_rope_base = 1e4}},
    {"phi3", {"Phi3ForCausalLM", "Phi3Model"}, &llama_keys, "silu", read_window,
     {"phi3", .context_tokens = 4096, .norm_epsilon = 1e-5, .rope.base = 1e4}},
    {"gpt2", {"GPT2LMHeadModel", "GPT2Model"}, &gpt2_keys, "gelu_new", read_gpt2,
     {"gpt2", .context_tokens = 1024, .norm_epsilon = 1e-5, .tied_output = true, ALL_BIASES}},
    {"bert", {"BertModel", "BertForMaskedLM", "BertForPreTraining"}, &bert_keys, "gelu", read_bert,
     {"bert", .context_tokens = 512, .n_token_types = 2, .norm_epsilon = 1e-12, ALL_BIASES}},
};
/* clang-format on */

static const family *find_family(const json_t *json, mr_error *err) {
    mr_buf names = {0};
    const family *found = NULL;
    for (size_t i = 0; i < MR_COUNT(families); i++) {
        if (mr_json_member_is(json, "model_type", families[i].model_type)) found = &families[i];
        mr_buf_printf(&names, "%s%s", i ? ", " : "", families[i].model_type);
    }
    if (!found) {
        mr_error refusal;
        (void)mr_json_refuse(json, "model_type", &refusal);
        mr_error_set(err, MR_BAD_INPUT, "%s: these are: %s", refusal.message, names.data);
    }
    mr_buf_free(&names);
    return found;
}

static bool is_phi(const json_t *json) {
    return mr_json_member_is(json, "model_type", "phi3");
}

/* auto_map means that the model has code of its own. Phi-3's is what transformers has since taken in. */
static bool check_class(const json_t *json, const family *kind, mr_error *err) {
    const json_t *classes = mr_json_member(json, "architectures");
    bool is_known = !classes;
    for (const char *const *name = kind->classes; *name; name++)
        is_known = is_known || mr_str_is(mr_json_text(json_array_get(classes, 0)), *name);
    return (is_known || mr_json_refuse(json, "architectures", err)) &&
           mr_json_require_unset(json, "quantization_config", err) &&
           mr_hf_require_true(json, "is_causal", err) &&
           (is_phi(json) || mr_json_require_unset(json, "auto_map", err));
}

/* ---- What they share ---- */

static bool read_heads(const json_t *json, const key_names *keys, mr_hf_config *config, mr_error *err) {
    if (!mr_hf_read_count(json, keys->n_heads, MR_MAX_HEADS, &config->n_heads, err)) return false;
    if (!config->n_kv_heads) config->n_kv_heads = config->n_heads;
    if (!config->head_size) config->head_size = config->width / config->n_heads;
    if (!mr_hf_read_count(json, "num_key_value_heads", config->n_heads, &config->n_kv_heads, err) ||
        !mr_hf_read_count(json, "head_dim", MR_MAX_HEAD_SIZE, &config->head_size, err)) {
        return false;
    }
    if (config->n_heads % config->n_kv_heads != 0) {
        return mr_fail(err, MR_BAD_INPUT, "num_attention_heads must be a multiple of num_key_value_heads");
    }
    return config->head_size % 2 == 0 || mr_fail(err, MR_BAD_INPUT, "head_dim must be even");
}

static bool read_sizes(const json_t *json, const key_names *keys, mr_hf_config *config, mr_error *err) {
    if (!mr_hf_read_count(json, keys->width, MR_MAX_MODEL_SIZE, &config->width, err)) return false;
    if (keys == &gpt2_keys) config->ffn_width = 4 * config->width;
    return mr_hf_read_count(json, keys->n_layers, MR_MAX_LAYERS, &config->n_layers, err) &&
           mr_hf_read_count(json, keys->ffn_width, MR_MAX_MODEL_SIZE, &config->ffn_width, err) &&
           mr_hf_read_count(json, "vocab_size", MR_MAX_VOCAB_ENTRIES, &config->n_vocabulary, err) &&
           mr_hf_read_count(json, keys->context_tokens, INT32_MAX, &config->context_tokens, err) &&
           read_heads(json, keys, config, err);
}

static bool read_rope(const json_t *json, mr_hf_config *config, mr_error *err) {
    if (config->traits.positions == MR_POSITION_TABLE) return true;
    config->rope.size = config->head_size;
    return mr_hf_rope_read(json, config->context_tokens, is_phi(json), &config->rope, err);
}

/* The Gemma 3 models that also read images keep the language model's settings apart. */
static bool read_config(const json_t *whole, mr_hf_config *config, mr_error *err) {
    const bool is_nested = mr_json_member_is(whole, "model_type", "gemma3");
    const json_t *json = is_nested ? mr_json_member(whole, "text_config") : whole;
    const family *kind = find_family(json, err);
    if (!kind) return false;
    *config = kind->defaults;
    config->traits = *mr_arch_traits(config->architecture);
    return check_class(whole, kind, err) &&
           mr_hf_require_text(json, kind->keys->activation, kind->activation, err) &&
           read_sizes(json, kind->keys, config, err) &&
           mr_hf_read_positive(json, kind->keys->norm_epsilon, &config->norm_epsilon, err) &&
           mr_hf_read_switch(json, "tie_word_embeddings", &config->tied_output, err) &&
           read_rope(json, config, err) && kind->read(json, config, err);
}

bool mr_hf_config_load(const char *folder, mr_hf_config *config, mr_error *err) {
    json_t *json = mr_json_file_load(folder, "config.json", err);
    bool ok = json && (read_config(json, config, err) || mr_fail_in(err, "config.json"));
    json_decref(json);
    return ok && mr_hf_pooling_load(folder, &config->pooling, err);
}

/* ---- As GGUF's keys. Those that are zero are left out. ---- */

typedef struct {
    mr_gguf_writer *writer;
    const char *prefix;
    mr_buf key;
} key_writer;

static const char *full_key(key_writer *out, const char *name) {
    mr_buf_free(&out->key);
    mr_buf_printf(&out->key, "%s.%s", out->prefix, name);
    return out->key.data;
}

static void put_count(key_writer *out, const char *name, int value) {
    if (value) mr_gguf_put_u32(out->writer, full_key(out, name), (uint32_t)value);
}

static void put_real(key_writer *out, const char *name, double value) {
    if (value != 0) mr_gguf_put_f32(out->writer, full_key(out, name), (float)value);
}

static void put_rope(key_writer *out, const mr_hf_rope *rope) {
    put_count(out, "rope.dimension_count", rope->size);
    put_real(out, "rope.freq_base", rope->base);
    if (rope->scaling)
        mr_gguf_put_string(out->writer, full_key(out, "rope.scaling.type"), mr_str_of(rope->scaling));
    put_real(out, "rope.scaling.factor", rope->factor);
    put_count(out, "rope.scaling.original_context_length", rope->original_context);
    put_real(out, "rope.scaling.attn_factor", rope->magnitude);
}

/* llama.cpp knows by the model's name that Phi-3's control tokens take the spaces after them. Phi-4 has the
 * same architecture and another vocabulary, with which that name stops it from loading. */
enum { PHI3_VOCABULARY = 32064 };

void mr_hf_config_put(const mr_hf_config *config, mr_gguf_writer *writer) {
    key_writer out = {writer, .prefix = config->architecture};
    mr_gguf_put_string(writer, "general.architecture", mr_str_of(config->architecture));
    if (strcmp(config->architecture, "phi3") == 0 && config->n_vocabulary == PHI3_VOCABULARY)
        mr_gguf_put_string(writer, "general.name", MR_STR("phi3"));
    put_count(&out, "block_count", config->n_layers);
    put_count(&out, "context_length", config->context_tokens);
    put_count(&out, "embedding_length", config->width);
    put_count(&out, "feed_forward_length", config->ffn_width);
    put_count(&out, "vocab_size", config->n_vocabulary);
    put_count(&out, "attention.head_count", config->n_heads);
    put_count(&out, "attention.head_count_kv", config->n_kv_heads);
    put_count(&out, "attention.key_length", config->head_size);
    put_count(&out, "attention.value_length", config->head_size);
    put_real(&out,
             config->traits.layer_norms ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon",
             config->norm_epsilon);
    put_rope(&out, &config->rope);
    put_count(&out, "attention.sliding_window", config->window);
    put_count(&out, "attention.sliding_window_pattern", config->traits.window_period);
    put_real(&out, "rope.freq_base_swa", config->local_rope_base);
    put_count(&out, "pooling_type", (int)config->pooling);
    if (config->traits.is_encoder) mr_gguf_put_bool(writer, full_key(&out, "attention.causal"), false);
    mr_buf_free(&out.key);
}
