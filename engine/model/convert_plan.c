#include "engine/model/convert_plan.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"

/* A module of the model: its weight, and perhaps its bias. A norm has one row. */
typedef struct {
    const char *from, *to;
    int rows, columns;
    bool has_bias, interleave;
} module;

typedef struct {
    mr_convert_plan *plan;
    const mr_safetensors *weights;
    int head_size;
    mr_error *err;
} planner;

static const mr_safetensor *find_source(const planner *p, const char *name, int rows, int columns) {
    const mr_safetensor *source = mr_safetensors_find(p->weights, name);
    if (source && source->rows == rows && source->columns == columns) return source;
    if (source) {
        mr_error_set(p->err, MR_BAD_INPUT,
                     "tensor %s is %" PRId64 " by %" PRId64 ", but config.json calls for %d by %d", name,
                     source->rows, source->columns, rows, columns);
    } else {
        mr_error_set(p->err, MR_BAD_INPUT, "the weights lack %s, which config.json calls for", name);
    }
    return NULL;
}

/* `layer` is -1 outside the layers. */
static bool add_tensor(const planner *p, int layer, const module *m, bool is_bias) {
    const char *part = is_bias ? "bias" : "weight";
    char *from = layer < 0 ? mr_sprintf("%s.%s", m->from, part)
                           : mr_sprintf("model.layers.%d.%s.%s", layer, m->from, part);
    const mr_safetensor *source = find_source(p, from, is_bias ? 1 : m->rows, is_bias ? m->rows : m->columns);
    free(from);
    if (!source) return false;
    mr_convert_plan *plan = p->plan;
    plan->steps = mr_grow(plan->steps, &plan->capacity, plan->count + 1, sizeof *plan->steps);
    plan->steps[plan->count++] = (mr_convert_step){
        .source = source,
        .name = layer < 0 ? mr_sprintf("%s.%s", m->to, part) : mr_sprintf("blk.%d.%s.%s", layer, m->to, part),
        .rows = source->rows,
        .columns = source->columns,
        .head_size = m->interleave ? p->head_size : 0,
    };
    return true;
}

static bool add_module(const planner *p, int layer, const module *m) {
    return add_tensor(p, layer, m, false) && (!m->has_bias || add_tensor(p, layer, m, true));
}

static bool add_layers(const planner *p, const mr_hf_config *c) {
    int q_width = c->n_heads * c->head_size, kv_width = c->n_kv_heads * c->head_size;
    const module modules[] = {
        {"input_layernorm", "attn_norm", 1, c->width, false, false},
        {"self_attn.q_proj", "attn_q", q_width, c->width, c->attention_bias, true},
        {"self_attn.k_proj", "attn_k", kv_width, c->width, c->attention_bias, true},
        {"self_attn.v_proj", "attn_v", kv_width, c->width, c->attention_bias, false},
        {"self_attn.o_proj", "attn_output", c->width, q_width, c->attention_bias, false},
        {"post_attention_layernorm", "ffn_norm", 1, c->width, false, false},
        {"mlp.gate_proj", "ffn_gate", c->ffn_width, c->width, c->ffn_bias, false},
        {"mlp.up_proj", "ffn_up", c->ffn_width, c->width, c->ffn_bias, false},
        {"mlp.down_proj", "ffn_down", c->width, c->ffn_width, c->ffn_bias, false},
    };
    for (int layer = 0; layer < c->n_layers; layer++) {
        for (size_t i = 0; i < MR_COUNT(modules); i++) {
            if (!add_module(p, layer, &modules[i])) return false;
        }
    }
    return true;
}

/* A tensor that we passed over would mean a model that we compute wrongly. Older checkpoints also saved
 * RoPE's frequencies, which the config decides. */
static bool check_all_used(const planner *p) {
    size_t count = 0, first = 0;
    const mr_safetensor *all = mr_safetensors_list(p->weights, &count);
    bool *used = mr_alloc(count, sizeof *used);
    for (size_t i = 0; i < p->plan->count; i++) {
        if (p->plan->steps[i].source) used[p->plan->steps[i].source - all] = true;
    }
    while (first < count && (used[first] || strstr(all[first].name, ".rotary_emb.inv_freq"))) first++;
    free(used);
    return first == count ||
           mr_fail(p->err, MR_BAD_INPUT,
                   "tensor %s has no place in the Llama model that config.json describes", all[first].name);
}

static void add_rope_divisors(mr_convert_plan *plan, const mr_hf_config *config) {
    int n_pairs = config->head_size / 2;
    float *values = mr_alloc((size_t)n_pairs, sizeof *values);
    for (int pair = 0; pair < n_pairs; pair++) values[pair] = mr_hf_config_rope_divisor(config, pair);
    plan->steps = mr_grow(plan->steps, &plan->capacity, plan->count + 1, sizeof *plan->steps);
    plan->steps[plan->count++] =
        (mr_convert_step){mr_strdup("rope_freqs.weight"), 1, n_pairs, .values = values};
}

bool mr_convert_plan_make(mr_convert_plan *plan, const mr_hf_config *config, const mr_safetensors *weights,
                          mr_error *err) {
    const planner p = {plan, weights, config->head_size, err};
    if (config->rope == MR_HF_ROPE_LLAMA3) add_rope_divisors(plan, config);
    const module embedding = {"model.embed_tokens", "token_embd", config->n_vocabulary,
                              config->width,        false,        false};
    const module norm = {"model.norm", "output_norm", 1, config->width, false, false};
    const module output = {"lm_head", "output", config->n_vocabulary, config->width, false, false};
    bool has_output = !config->tied_output || mr_safetensors_find(weights, "lm_head.weight");
    return add_module(&p, -1, &embedding) && add_layers(&p, config) && add_module(&p, -1, &norm) &&
           (!has_output || add_module(&p, -1, &output)) && check_all_used(&p);
}

void mr_convert_plan_free(mr_convert_plan *plan) {
    for (size_t i = 0; i < plan->count; i++) {
        free(plan->steps[i].name);
        free(plan->steps[i].values);
    }
    free(plan->steps);
    *plan = (mr_convert_plan){0};
}
