#include "engine/model/convert_plan.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"

/* clang-format off */

/* What a module is, which settles its shape and whether it has a bias. Projections come last. */
typedef enum {
    TOKENS, POSITIONS, TOKEN_TYPES, NORM, HEAD_NORM,
    QUERY, KEY, VALUE, QKV, ATTENTION_OUT, UP, GATE_UP, DOWN,
} role;

typedef struct {
    const char *from, *to; /* a list ends with a NULL `from` */
    role role;
} module;

#define LLAMA_ATTENTION \
    {"input_layernorm", "attn_norm", NORM}, {"self_attn.q_proj", "attn_q", QUERY}, \
    {"self_attn.k_proj", "attn_k", KEY}, {"self_attn.v_proj", "attn_v", VALUE}, \
    {"self_attn.o_proj", "attn_output", ATTENTION_OUT}
#define LLAMA_FFN(norm) \
    {norm, "ffn_norm", NORM}, {"mlp.gate_proj", "ffn_gate", UP}, {"mlp.up_proj", "ffn_up", UP}, \
    {"mlp.down_proj", "ffn_down", DOWN}
#define HEAD_NORMS \
    {"self_attn.q_norm", "attn_q_norm", HEAD_NORM}, {"self_attn.k_norm", "attn_k_norm", HEAD_NORM}

static const module llama_first[] = {{"embed_tokens", "token_embd", TOKENS}, {0}};
static const module llama_last[] = {{"norm", "output_norm", NORM}, {0}};
static const module llama_layer[] = {LLAMA_ATTENTION, LLAMA_FFN("post_attention_layernorm"), {0}};
static const module qwen3_layer[] = {LLAMA_ATTENTION, HEAD_NORMS, LLAMA_FFN("post_attention_layernorm"), {0}};
static const module gemma3_layer[] = {
    LLAMA_ATTENTION, HEAD_NORMS, {"post_attention_layernorm", "post_attention_norm", NORM},
    LLAMA_FFN("pre_feedforward_layernorm"), {"post_feedforward_layernorm", "post_ffw_norm", NORM}, {0}};
static const module phi3_layer[] = {
    {"input_layernorm", "attn_norm", NORM}, {"self_attn.qkv_proj", "attn_qkv", QKV},
    {"self_attn.o_proj", "attn_output", ATTENTION_OUT}, {"post_attention_layernorm", "ffn_norm", NORM},
    {"mlp.gate_up_proj", "ffn_up", GATE_UP}, {"mlp.down_proj", "ffn_down", DOWN}, {0}};

static const module gpt2_first[] = {{"wte", "token_embd", TOKENS}, {"wpe", "position_embd", POSITIONS}, {0}};
static const module gpt2_last[] = {{"ln_f", "output_norm", NORM}, {0}};
static const module gpt2_layer[] = {
    {"ln_1", "attn_norm", NORM}, {"attn.c_attn", "attn_qkv", QKV},
    {"attn.c_proj", "attn_output", ATTENTION_OUT}, {"ln_2", "ffn_norm", NORM},
    {"mlp.c_fc", "ffn_up", UP}, {"mlp.c_proj", "ffn_down", DOWN}, {0}};

static const module bert_first[] = {
    {"embeddings.word_embeddings", "token_embd", TOKENS},
    {"embeddings.position_embeddings", "position_embd", POSITIONS},
    {"embeddings.token_type_embeddings", "token_types", TOKEN_TYPES},
    {"embeddings.LayerNorm", "token_embd_norm", NORM}, {0}};
static const module bert_last[] = {{0}};
static const module bert_layer[] = {
    {"attention.self.query", "attn_q", QUERY}, {"attention.self.key", "attn_k", KEY},
    {"attention.self.value", "attn_v", VALUE}, {"attention.output.dense", "attn_output", ATTENTION_OUT},
    {"attention.output.LayerNorm", "attn_output_norm", NORM}, {"intermediate.dense", "ffn_up", UP},
    {"output.dense", "ffn_down", DOWN}, {"output.LayerNorm", "layer_output_norm", NORM}, {0}};

/* What a checkpoint's names start with depends on the class that saved it. */
static const char *const prefixes[] = {
    "model.", "", "transformer.", "bert.", "language_model.model.", "model.language_model."};

/* Parts of the names of what no answer needs: tables that the config decides, causal masks, BERT's heads
 * for training, and Gemma's reader of images. */
static const char *const unneeded[] = {
    ".rotary_emb.inv_freq", "embeddings.position_ids", ".attn.bias", ".attn.masked_bias",
    "pooler.dense.", "cls.predictions.", "cls.seq_relationship.", "vision_tower.", "multi_modal_projector."};

/* clang-format on */

typedef struct {
    const char *architecture;
    const char *layers; /* what comes before a layer's number */
    const module *first, *layer, *last;
} scheme;

/* The first is also that of the architectures that are not named. */
static const scheme schemes[] = {
    {"llama", "layers", llama_first, llama_layer, llama_last},
    {"qwen3", "layers", llama_first, qwen3_layer, llama_last},
    {"gemma3", "layers", llama_first, gemma3_layer, llama_last},
    {"phi3", "layers", llama_first, phi3_layer, llama_last},
    {"gpt2", "h", gpt2_first, gpt2_layer, gpt2_last},
    {"bert", "encoder.layer", bert_first, bert_layer, bert_last},
};

typedef struct {
    mr_convert_plan *plan;
    const mr_hf_config *config;
    const mr_safetensors *weights;
    mr_error *err;
} planner;

typedef struct {
    int rows, columns;
    bool has_bias;
} shape;

static shape shape_of(const mr_hf_config *c, role what) {
    const int q_width = c->n_heads * c->head_size, kv_width = c->n_kv_heads * c->head_size;
    const shape shapes[] = {
        [TOKENS] = {c->n_vocabulary, c->width, false},
        [POSITIONS] = {c->context_tokens, c->width, false},
        [TOKEN_TYPES] = {c->n_token_types, c->width, false},
        [NORM] = {1, c->width, c->traits.layer_norms},
        [HEAD_NORM] = {1, c->head_size, false},
        [QUERY] = {q_width, c->width, c->qkv_bias},
        [KEY] = {kv_width, c->width, c->qkv_bias},
        [VALUE] = {kv_width, c->width, c->qkv_bias},
        [QKV] = {q_width + 2 * kv_width, c->width, c->qkv_bias},
        [ATTENTION_OUT] = {c->width, q_width, c->attention_out_bias},
        [UP] = {c->ffn_width, c->width, c->ffn_bias},
        [GATE_UP] = {2 * c->ffn_width, c->width, c->ffn_bias},
        [DOWN] = {c->width, c->ffn_width, c->ffn_bias},
    };
    return shapes[what];
}

static bool is_architecture(const planner *p, const char *name) {
    return strcmp(p->config->architecture, name) == 0;
}

static const mr_safetensor *find(const planner *p, const char *prefix, const char *name, const char *kind) {
    char *whole = mr_sprintf("%s%s.%s", prefix, name, kind);
    const mr_safetensor *tensor = mr_safetensors_find(p->weights, whole);
    free(whole);
    return tensor;
}

static void add_step(mr_convert_plan *plan, mr_convert_step step) {
    plan->steps = mr_grow(plan->steps, &plan->capacity, plan->count + 1, sizeof step);
    plan->steps[plan->count++] = step;
}

/* The prefixes of one group of modules. */
typedef struct {
    const char *from, *to;
} place;

static bool add_tensor(const planner *p, place at, const module *m, bool is_bias, mr_convert_step step) {
    const char *kind = is_bias ? "bias" : "weight";
    step.source = find(p, at.from, m->from, kind);
    if (!step.source) step.source = find(p, at.from, m->from, is_bias ? "beta" : "gamma"); /* early BERTs */
    if (!step.source) {
        return mr_fail(p->err, MR_BAD_INPUT, "the weights lack %s%s.%s, which config.json calls for", at.from,
                       m->from, kind);
    }
    const int64_t rows = step.transpose ? step.columns : step.rows;
    const int64_t columns = step.transpose ? step.rows : step.columns;
    if (step.source->rows != rows || step.source->columns != columns) {
        return mr_fail(p->err, MR_BAD_INPUT,
                       "tensor %s is %" PRId64 " by %" PRId64 ", but config.json calls for %" PRId64
                       " by %" PRId64,
                       step.source->name, step.source->rows, step.source->columns, rows, columns);
    }
    step.name = mr_sprintf("%s%s.%s", at.to, m->to, kind);
    add_step(p->plan, step);
    return true;
}

static bool add_module(const planner *p, place at, const module *m) {
    const shape size = shape_of(p->config, m->role);
    const bool is_norm = m->role == NORM || m->role == HEAD_NORM, turns = m->role == QUERY || m->role == KEY;
    const int head_size =
        turns && p->config->traits.positions == MR_ROPE_NEIGHBOURS ? p->config->head_size : 0;
    const mr_convert_step weight = {
        .rows = size.rows,
        .columns = size.columns,
        .head_size = head_size,
        .transpose = m->role >= QUERY && is_architecture(p, "gpt2"),
        .add = is_norm && is_architecture(p, "gemma3") ? 1 : 0, /* its norms multiply by 1 + weight */
    };
    const mr_convert_step bias = {
        .rows = 1, .columns = is_norm ? size.columns : size.rows, .head_size = head_size};
    return add_tensor(p, at, m, false, weight) && (!size.has_bias || add_tensor(p, at, m, true, bias));
}

static bool add_modules(const planner *p, place at, const module *modules) {
    while (modules->from && add_module(p, at, modules)) modules++;
    return !modules->from;
}

static bool add_layers(const planner *p, const scheme *names, const char *prefix) {
    bool ok = true;
    for (int i = 0; ok && i < p->config->n_layers; i++) {
        char *from = mr_sprintf("%s%s.%d.", prefix, names->layers, i), *to = mr_sprintf("blk.%d.", i);
        ok = add_modules(p, (place){from, to}, names->layer);
        free(from);
        free(to);
    }
    return ok;
}

static bool add_output(const planner *p) {
    const mr_hf_config *config = p->config;
    const char *prefix = find(p, "language_model.", "lm_head", "weight") ? "language_model." : "";
    bool is_needed = !config->tied_output && !config->pooling && !config->traits.is_encoder;
    return !(is_needed || find(p, prefix, "lm_head", "weight")) ||
           add_module(p, (place){prefix, ""}, &(module){"lm_head", "output", TOKENS});
}

static void add_rope_tables(mr_convert_plan *plan, const mr_hf_rope *rope) {
    for (const mr_hf_rope_table *table = rope->tables; table < rope->tables + rope->n_tables; table++) {
        float *values = memcpy(mr_alloc(1, sizeof table->divisors), table->divisors, sizeof table->divisors);
        add_step(plan, (mr_convert_step){mr_strdup(table->name), 1, rope->size / 2, .values = values});
    }
}

static bool is_unneeded(const char *name) {
    for (size_t i = 0; i < MR_COUNT(unneeded); i++) {
        if (strstr(name, unneeded[i])) return true;
    }
    return false;
}

/* A tensor that we passed over would mean a model that we compute wrongly. */
static bool check_all_used(const planner *p) {
    size_t count = 0, first = 0;
    const mr_safetensor *all = mr_safetensors_list(p->weights, &count);
    bool *used = mr_alloc(count, sizeof *used);
    for (size_t i = 0; i < p->plan->count; i++) {
        if (p->plan->steps[i].source) used[p->plan->steps[i].source - all] = true;
    }
    while (first < count && (used[first] || is_unneeded(all[first].name))) first++;
    free(used);
    return first == count ||
           mr_fail(p->err, MR_BAD_INPUT, "tensor %s has no place in the model that config.json describes",
                   all[first].name);
}

bool mr_convert_plan_make(mr_convert_plan *plan, const mr_hf_config *config, const mr_safetensors *weights,
                          mr_error *err) {
    const planner p = {plan, config, weights, err};
    const scheme *names = &schemes[0];
    for (size_t i = 0; i < MR_COUNT(schemes); i++) {
        if (is_architecture(&p, schemes[i].architecture)) names = &schemes[i];
    }
    place outside = {prefixes[0], ""};
    for (size_t i = 0; i < MR_COUNT(prefixes); i++) {
        if (find(&p, prefixes[i], names->first->from, "weight")) outside.from = prefixes[i];
    }
    add_rope_tables(plan, &config->rope);
    return add_modules(&p, outside, names->first) && add_layers(&p, names, outside.from) &&
           add_modules(&p, outside, names->last) && add_output(&p) && check_all_used(&p);
}

void mr_convert_plan_free(mr_convert_plan *plan) {
    for (size_t i = 0; i < plan->count; i++) {
        free(plan->steps[i].name);
        free(plan->steps[i].values);
    }
    free(plan->steps);
    *plan = (mr_convert_plan){0};
}
