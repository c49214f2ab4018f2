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
    mr_error *err;
} planner;

static mr_type fitting_type(mr_type type, const mr_safetensor *source) {
    if (source->rows == 1) return MR_TYPE_F32;
    if (type == MR_TYPE_Q6_K && source->columns % mr_type_find(type)->block_values != 0) type = MR_TYPE_Q8_0;
    return source->columns % mr_type_find(type)->block_values == 0 ? type : MR_TYPE_F16;
}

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
static bool add_tensor(const planner *p, int layer, const module *m, bool is_bias, mr_type type) {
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
        .type = fitting_type(type, source),
        .interleave = m->interleave,
    };
    return true;
}

static bool add_module(const planner *p, int layer, const module *m, mr_type type) {
    return add_tensor(p, layer, m, false, type) && (!m->has_bias || add_tensor(p, layer, m, true, type));
}

static bool add_layers(const planner *p, const mr_hf_config *c, mr_type type) {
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
            if (!add_module(p, layer, &modules[i], type)) return false;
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
    for (size_t i = 0; i < p->plan->count; i++) used[p->plan->steps[i].source - all] = true;
    while (first < count && (used[first] || strstr(all[first].name, ".rotary_emb.inv_freq"))) first++;
    free(used);
    return first == count ||
           mr_fail(p->err, MR_BAD_INPUT,
                   "tensor %s has no place in the Llama model that config.json describes", all[first].name);
}

bool mr_convert_plan_make(mr_convert_plan *plan, const mr_hf_config *config, const mr_safetensors *weights,
                          mr_type type, mr_type output_type, mr_error *err) {
    const planner p = {plan, weights, err};
    const module embedding = {"model.embed_tokens", "token_embd", config->n_vocabulary,
                              config->width,        false,        false};
    const module norm = {"model.norm", "output_norm", 1, config->width, false, false};
    const module output = {"lm_head", "output", config->n_vocabulary, config->width, false, false};
    bool has_output = !config->tied_output || mr_safetensors_find(weights, "lm_head.weight");
    return add_module(&p, -1, &embedding, has_output ? type : output_type) && add_layers(&p, config, type) &&
           add_module(&p, -1, &norm, type) && (!has_output || add_module(&p, -1, &output, output_type)) &&
           check_all_used(&p);
}

void mr_convert_plan_free(mr_convert_plan *plan) {
    for (size_t i = 0; i < plan->count; i++) free(plan->steps[i].name);
    free(plan->steps);
    *plan = (mr_convert_plan){0};
}
