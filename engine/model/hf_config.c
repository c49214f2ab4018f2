#include "engine/model/hf_config.h"

#include <float.h>
#include <math.h>

#include "engine/model/json_file.h"
#include "kernels/elementary.h"

/* Both leave the default in *value where the key is absent. A default of 0 means that there is none. */
static bool read_count(const json_t *json, const char *key, int max, int *value, mr_error *err) {
    const json_t *member = mr_json_member(json, key);
    int64_t number = *value;
    if ((member && !mr_json_whole(member, max, &number)) || number < 1) {
        return mr_fail(err, MR_BAD_INPUT, "%s must be a whole number from 1 to %d", key, max);
    }
    *value = (int)number;
    return true;
}

static bool read_positive(const json_t *json, const char *key, double *value, mr_error *err) {
    const json_t *member = mr_json_member(json, key);
    if (member) *value = json_number_value(member);
    if (*value >= FLT_MIN && *value <= FLT_MAX) return true;
    return mr_fail(err, MR_BAD_INPUT, "%s must be a positive number", key);
}

static bool read_switch(const json_t *json, const char *key, bool *value, mr_error *err) {
    const json_t *member = mr_json_member(json, key);
    *value = json_is_true(member);
    return !member || json_is_boolean(member) || mr_fail(err, MR_BAD_INPUT, "%s must be true or false", key);
}

static bool check_architecture(const json_t *json, mr_error *err) {
    const json_t *classes = mr_json_member(json, "architectures");
    mr_str name = mr_json_text(json_array_get(classes, 0));
    if (!mr_json_member_is(json, "model_type", "llama")) {
        mr_json_refuse(json, "model_type", err);
        return mr_fail_in(err, "only Llama models can be converted");
    }
    if (classes && !mr_str_is(name, "LlamaForCausalLM") && !mr_str_is(name, "LLaMAForCausalLM")) {
        return mr_json_refuse(json, "architectures", err);
    }
    if (mr_json_member(json, "hidden_act") && !mr_json_member_is(json, "hidden_act", "silu")) {
        return mr_json_refuse(json, "hidden_act", err);
    }
    return mr_json_require_unset(json, "quantization_config", err) &&
           mr_json_require_unset(json, "auto_map", err) && /* the model has code of its own */
           mr_json_require_unset(json, "rope_interleaved", err);
}

static bool read_heads(const json_t *json, mr_hf_config *config, mr_error *err) {
    if (!read_count(json, "num_attention_heads", MR_MAX_TENSOR_SIDE, &config->n_heads, err)) return false;
    config->n_kv_heads = config->n_heads;
    config->head_size = config->width / config->n_heads;
    if (!read_count(json, "num_key_value_heads", config->n_heads, &config->n_kv_heads, err) ||
        !read_count(json, "head_dim", MR_MAX_TENSOR_SIDE / config->n_heads, &config->head_size, err)) {
        return false;
    }
    if (config->n_heads % config->n_kv_heads != 0) {
        return mr_fail(err, MR_BAD_INPUT, "num_attention_heads must be a multiple of num_key_value_heads");
    }
    return config->head_size % 2 == 0 || mr_fail(err, MR_BAD_INPUT, "head_dim must be even");
}

static bool read_context(const json_t *json, mr_hf_config *config, mr_error *err) {
    if (!read_count(json, "max_position_embeddings", INT32_MAX, &config->context_tokens, err)) return false;
    if (json_number_value(json_object_get(json, "sliding_window")) >= config->context_tokens) return true;
    return mr_json_require_unset(json, "sliding_window", err);
}

static bool check_whole_heads_turn(const json_t *json, mr_error *err) {
    const json_t *share = mr_json_member(json, "partial_rotary_factor");
    return !share || json_number_value(share) == 1 || mr_json_refuse(json, "partial_rotary_factor", err);
}

static bool read_llama3_rope(const json_t *json, const json_t *rope, mr_hf_config *config, mr_error *err) {
    config->rope_context = config->context_tokens;
    return read_positive(rope, "low_freq_factor", &config->rope_low, err) &&
           read_positive(rope, "high_freq_factor", &config->rope_high, err) &&
           read_positive(rope, "original_max_position_embeddings", &config->rope_context, err) &&
           read_positive(json, "original_max_position_embeddings", &config->rope_context, err);
}

/* transformers 4 writes rope_scaling and rope_theta, and transformers 5 puts both in rope_parameters. */
static bool read_rope(const json_t *json, mr_hf_config *config, mr_error *err) {
    const char *section = mr_json_member(json, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    const json_t *rope = mr_json_member(json, section);
    if (!read_positive(json, "rope_theta", &config->rope_base, err) ||
        !read_positive(rope, "rope_theta", &config->rope_base, err) || !check_whole_heads_turn(json, err) ||
        !check_whole_heads_turn(rope, err)) {
        return false;
    }
    const char *kind = mr_json_member(rope, "rope_type") ? "rope_type" : "type";
    bool only_base = json_is_object(rope) && json_object_size(rope) == !!json_object_get(rope, "rope_theta");
    if (!rope || only_base || mr_json_member_is(rope, kind, "default")) return true;
    if (mr_json_member_is(rope, kind, "linear")) {
        config->rope = MR_HF_ROPE_LINEAR;
    } else if (mr_json_member_is(rope, kind, "llama3")) {
        config->rope = MR_HF_ROPE_LLAMA3;
        if (!read_llama3_rope(json, rope, config, err)) return false;
    } else {
        return mr_json_refuse(json, section, err);
    }
    return read_positive(rope, "factor", &config->rope_factor, err);
}

bool mr_hf_config_load(const char *folder, mr_hf_config *config, mr_error *err) {
    json_t *json = mr_json_file_load(folder, "config.json", err);
    if (!json) return false;
    /* The defaults of transformers' LlamaConfig. */
    *config = (mr_hf_config){.context_tokens = 2048, .norm_epsilon = 1e-6, .rope_base = 10000};
    bool ok = check_architecture(json, err) &&
              read_count(json, "num_hidden_layers", MR_MAX_MODEL_TENSORS, &config->n_layers, err) &&
              read_count(json, "hidden_size", MR_MAX_TENSOR_SIDE, &config->width, err) &&
              read_count(json, "intermediate_size", MR_MAX_TENSOR_SIDE, &config->ffn_width, err) &&
              read_count(json, "vocab_size", MR_MAX_VOCAB_ENTRIES, &config->n_vocabulary, err) &&
              read_positive(json, "rms_norm_eps", &config->norm_epsilon, err) &&
              read_switch(json, "tie_word_embeddings", &config->tied_output, err) &&
              read_switch(json, "attention_bias", &config->attention_bias, err) &&
              read_switch(json, "mlp_bias", &config->ffn_bias, err) && read_heads(json, config, err) &&
              read_context(json, config, err) && read_rope(json, config, err);
    json_decref(json);
    return ok || mr_fail_in(err, "config.json");
}

void mr_hf_config_put(const mr_hf_config *config, mr_gguf_writer *writer) {
    mr_gguf_put_string(writer, "general.architecture", MR_STR("llama"));
    mr_gguf_put_u32(writer, "llama.block_count", (uint32_t)config->n_layers);
    mr_gguf_put_u32(writer, "llama.context_length", (uint32_t)config->context_tokens);
    mr_gguf_put_u32(writer, "llama.embedding_length", (uint32_t)config->width);
    mr_gguf_put_u32(writer, "llama.feed_forward_length", (uint32_t)config->ffn_width);
    mr_gguf_put_u32(writer, "llama.vocab_size", (uint32_t)config->n_vocabulary);
    mr_gguf_put_u32(writer, "llama.attention.head_count", (uint32_t)config->n_heads);
    mr_gguf_put_u32(writer, "llama.attention.head_count_kv", (uint32_t)config->n_kv_heads);
    mr_gguf_put_u32(writer, "llama.attention.key_length", (uint32_t)config->head_size);
    mr_gguf_put_u32(writer, "llama.attention.value_length", (uint32_t)config->head_size);
    mr_gguf_put_f32(writer, "llama.attention.layer_norm_rms_epsilon", (float)config->norm_epsilon);
    mr_gguf_put_u32(writer, "llama.rope.dimension_count", (uint32_t)config->head_size);
    mr_gguf_put_f32(writer, "llama.rope.freq_base", (float)config->rope_base);
    if (config->rope == MR_HF_ROPE_LINEAR) {
        mr_gguf_put_string(writer, "llama.rope.scaling.type", MR_STR("linear"));
        mr_gguf_put_f32(writer, "llama.rope.scaling.factor", (float)config->rope_factor);
    }
}

/* Pairs that turn many times within the original context keep their speed, those that turn few times are
 * slowed by the factor, and those between get a blend. */
float mr_hf_config_rope_divisor(const mr_hf_config *config, int pair) {
    double frequency = mr_exp(-2.0 * pair / config->head_size * mr_log_e(config->rope_base));
    double turns = config->rope_context * frequency / (2 * M_PI);
    if (turns <= config->rope_low) return (float)config->rope_factor;
    if (turns >= config->rope_high) return 1;
    double kept = (turns - config->rope_low) / (config->rope_high - config->rope_low);
    return (float)(1 / ((1 - kept) / config->rope_factor + kept));
}
