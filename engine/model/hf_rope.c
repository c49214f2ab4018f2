#include "engine/model/hf_rope.h"

#include <math.h>

#include "engine/model/hf_settings.h"
#include "kernels/elementary.h"

#define ORIGINAL_CONTEXT "original_max_position_embeddings"

/* transformers 4 writes rope_scaling beside the other settings, and transformers 5 puts all of them in
 * rope_parameters, under the kind of layer where kinds differ. */
typedef struct {
    const json_t *config, *section;
    int context_tokens;
    mr_error *err;
} source;

static bool read_original_context(const source *in, int *tokens) {
    *tokens = in->context_tokens;
    return mr_hf_read_count(in->section, ORIGINAL_CONTEXT, INT32_MAX, tokens, in->err) &&
           mr_hf_read_count(in->config, ORIGINAL_CONTEXT, INT32_MAX, tokens, in->err);
}

static bool read_size(const source *in, bool may_be_partial, mr_hf_rope *rope) {
    const char *key = "partial_rotary_factor";
    const json_t *holder = mr_json_member(in->section, key) ? in->section : in->config;
    double share = 1;
    if (!mr_hf_read_positive(holder, key, &share, in->err)) return false;
    if (share > 1 || (share < 1 && !may_be_partial)) return mr_json_refuse(holder, key, in->err);
    rope->size = (int)(rope->size * share);
    return (rope->size > 0 && rope->size % 2 == 0) || mr_json_refuse(holder, key, in->err);
}

static float *add_table(mr_hf_rope *rope, const char *name) {
    rope->tables[rope->n_tables].name = name;
    return rope->tables[rope->n_tables++].divisors;
}

/* Pairs that turn many times within the original context keep their speed, those that turn few times are
 * slowed by the factor, and those between get a blend. */
static bool read_llama3(const source *in, mr_hf_rope *rope) {
    double factor = 0, low = 0, high = 0;
    int context = 0;
    if (!mr_hf_read_positive(in->section, "factor", &factor, in->err) ||
        !mr_hf_read_positive(in->section, "low_freq_factor", &low, in->err) ||
        !mr_hf_read_positive(in->section, "high_freq_factor", &high, in->err) ||
        !read_original_context(in, &context)) {
        return false;
    }
    float *divisors = add_table(rope, "rope_freqs.weight");
    for (int pair = 0; pair < rope->size / 2; pair++) {
        double turns = context * mr_exp(-2.0 * pair / rope->size * mr_log_e(rope->base)) / (2 * M_PI);
        if (turns <= low || turns >= high) {
            divisors[pair] = turns <= low ? (float)factor : 1;
        } else {
            double kept = (turns - low) / (high - low);
            divisors[pair] = (float)(1 / ((1 - kept) / factor + kept));
        }
    }
    return true;
}

static bool read_linear(const source *in, mr_hf_rope *rope) {
    rope->scaling = "linear";
    return mr_hf_read_positive(in->section, "factor", &rope->factor, in->err);
}

static bool read_yarn(const source *in, mr_hf_rope *rope) {
    rope->scaling = "yarn";
    return mr_hf_read_positive(in->section, "factor", &rope->factor, in->err) &&
           read_original_context(in, &rope->original_context) &&
           mr_hf_require_number(in->section, "beta_fast", 32, in->err) &&
           mr_hf_require_number(in->section, "beta_slow", 1, in->err) &&
           mr_hf_require_true(in->section, "truncate", in->err) &&
           mr_json_require_unset(in->section, "attention_factor", in->err) &&
           mr_json_require_unset(in->section, "mscale_all_dim", in->err);
}

static bool read_divisors(const source *in, const char *key, int n_pairs, float *divisors) {
    const json_t *list = mr_json_member(in->section, key);
    bool ok = json_array_size(list) == (size_t)n_pairs;
    for (int i = 0; ok && i < n_pairs; i++) {
        double divisor = json_number_value(json_array_get(list, (size_t)i));
        ok = divisor > 0 && divisor < 1e9;
        if (ok) divisors[i] = (float)divisor;
    }
    return ok || mr_fail(in->err, MR_BAD_INPUT, "%s must be a list of %d positive numbers", key, n_pairs);
}

static bool read_longrope(const source *in, mr_hf_rope *rope) {
    if (!read_original_context(in, &rope->original_context)) return false;
    double stretch = (double)in->context_tokens / rope->original_context;
    if (!mr_hf_read_positive(in->section, "factor", &stretch, in->err)) return false;
    bool is_stretched = stretch > 1 && rope->original_context > 1;
    rope->magnitude = is_stretched ? sqrt(1 + mr_log_e(stretch) / mr_log_e(rope->original_context)) : 1;
    return mr_hf_read_positive(in->section, "attention_factor", &rope->magnitude, in->err) &&
           read_divisors(in, "long_factor", rope->size / 2, add_table(rope, "rope_factors_long.weight")) &&
           read_divisors(in, "short_factor", rope->size / 2, add_table(rope, "rope_factors_short.weight"));
}

/* Whether a section that names no kind of scaling holds only what needs none. */
static bool is_plain(const json_t *section) {
    size_t n_plain = json_object_get(section, "rope_theta") != NULL;
    n_plain += json_object_get(section, "partial_rotary_factor") != NULL;
    return json_is_object(section) && json_object_size(section) == n_plain;
}

bool mr_hf_rope_read(const json_t *config, int context_tokens, bool is_phi, mr_hf_rope *rope, mr_error *err) {
    const char *name = mr_json_member(config, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    const json_t *section = mr_json_member(config, name);
    if (mr_json_member(section, "full_attention")) section = mr_json_member(section, "full_attention");
    const source in = {config, section, context_tokens, err};
    if (!mr_hf_read_positive(config, "rope_theta", &rope->base, err) ||
        !mr_hf_read_positive(section, "rope_theta", &rope->base, err) || !read_size(&in, is_phi, rope)) {
        return false;
    }
    if (rope->base < 2) return mr_fail(err, MR_BAD_INPUT, "rope_theta must be 2 or more");
    const char *key = mr_json_member(section, "rope_type") ? "rope_type" : "type";
    const mr_str kind = mr_json_text(json_object_get(section, key));
    if (!section || is_plain(section) || mr_str_is(kind, "default")) return true;
    if (is_phi) { /* its first configs call LongRoPE "su" */
        if (mr_str_is(kind, "longrope") || mr_str_is(kind, "su")) return read_longrope(&in, rope);
    } else {
        if (mr_str_is(kind, "linear")) return read_linear(&in, rope);
        if (mr_str_is(kind, "llama3")) return read_llama3(&in, rope);
        if (mr_str_is(kind, "yarn")) return read_yarn(&in, rope);
    }
    return mr_json_refuse(config, name, err);
}
