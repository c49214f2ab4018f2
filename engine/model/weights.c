/* Which tensors an architecture has, under llama.cpp's names, and where each goes. */
#include "engine/model/weights.h"

#include <stdio.h>

#include "base/alloc.h"
#include "engine/model/loader.h"

enum { NO_LAYER = -1, NAME_BYTES = 64 };

typedef struct {
    const mr_gguf *gguf;
    mr_model_weights *weights;
    mr_loader *loader;
    bool *known; /* for each tensor of the file */
    bool *used;  /* the same, or NULL */
    bool held;   /* by this share: else the tensors at hand are only checked */
    mr_error *err;
} survey;

typedef struct {
    int layer;
    const char *name;
} module;

typedef struct {
    char text[NAME_BYTES];
} tensor_name;

static tensor_name name_of(module in, const char *kind) {
    tensor_name name;
    if (in.layer == NO_LAYER) {
        (void)snprintf(name.text, sizeof name.text, "%s.%s", in.name, kind);
    } else {
        (void)snprintf(name.text, sizeof name.text, "blk.%d.%s.%s", in.layer, in.name, kind);
    }
    return name;
}

static const mr_gguf_tensor *find(const survey *s, module in, const char *kind) {
    tensor_name name = name_of(in, kind);
    return mr_gguf_tensor_find(s->gguf, name.text);
}

/* The tensor must be `rows` by `columns`, and `part` says which of it goes where. */
static bool expect(const survey *s, tensor_name name, int rows, int columns, mr_part part) {
    const mr_gguf_tensor *tensor = part.tensor = mr_gguf_tensor_find(s->gguf, name.text);
    if (!tensor) return mr_fail(s->err, MR_BAD_INPUT, "the tensor %s is missing", name.text);
    if (tensor->columns != columns || tensor->rows != rows) {
        return mr_fail(s->err, MR_BAD_INPUT,
                       "the tensor %s is %lld by %lld, but the model's settings make it %d by %d",
                       tensor->name, (long long)tensor->rows, (long long)tensor->columns, rows, columns);
    }
    if (part.floats && mr_layout_of(tensor->type).bits)
        return mr_fail(s->err, MR_BAD_INPUT, "the tensor %s is quantized, but must be floats", tensor->name);
    const ptrdiff_t index = tensor - mr_gguf_tensor_at(s->gguf, 0);
    s->known[index] = true;
    if (s->held && s->used) s->used[index] = true;
    if (s->held) mr_loader_add(s->loader, part);
    return true;
}

static mr_part values(int first, int count, const float **floats) {
    return (mr_part){.first_row = first, .n_rows = count, .row_values = 1, .floats = floats};
}

static bool expect_norm(const survey *s, module in, int size, mr_norm *norm) {
    return expect(s, name_of(in, "weight"), 1, size, values(0, size, &norm->weight)) &&
           (!s->weights->arch.traits.layer_norms ||
            expect(s, name_of(in, "bias"), 1, size, values(0, size, &norm->bias)));
}

typedef struct {
    const char *name; /* where it is a tensor of its own */
    int n_columns;
    mr_linear *linear;
} projection;

/* Projections of one input: a tensor each or, if in.name is given, one after another in that tensor. */
static bool expect_linears(const survey *s, module in, int depth, const projection *all, int count) {
    int total = 0;
    for (int i = 0; i < count; i++) total += all[i].n_columns;
    for (int i = 0, first = 0; i < count; i++) {
        const module own = {in.layer, in.name ? in.name : all[i].name};
        const int n = all[i].n_columns, rows = in.name ? total : n;
        const mr_part part = {NULL, first, n, depth, .matrix = &all[i].linear->matrix};
        if (!expect(s, name_of(own, "weight"), rows, depth, part) ||
            (find(s, own, "bias") &&
             !expect(s, name_of(own, "bias"), 1, rows, values(first, n, &all[i].linear->bias)))) {
            return false;
        }
        if (in.name) first += n;
    }
    return true;
}

static bool expect_matrices(const survey *s, int index, mr_layer *layer) {
    const mr_arch *arch = &s->weights->arch;
    const int width = arch->width, ffn_width = arch->ffn_width;
    const int q_width = arch->n_heads * arch->head_size, kv_width = arch->n_kv_heads * arch->head_size;
    const projection qkv[] = {{"attn_q", q_width, &layer->query},
                              {"attn_k", kv_width, &layer->key},
                              {"attn_v", kv_width, &layer->value}};
    const projection gate_up[] = {{"ffn_gate", ffn_width, &layer->gate}, {"ffn_up", ffn_width, &layer->up}};
    const module apart = {index, NULL}, fused_qkv = {index, "attn_qkv"}, fused_up = {index, "ffn_up"};
    const int skipped = arch->traits.ungated;
    return expect_linears(s, find(s, fused_qkv, "weight") ? fused_qkv : apart, width, qkv, 3) &&
           expect_linears(s, apart, q_width, &(projection){"attn_output", width, &layer->attention_out}, 1) &&
           expect_linears(s, arch->traits.fused_gate ? fused_up : apart, width, gate_up + skipped,
                          2 - skipped) &&
           expect_linears(s, apart, ffn_width, &(projection){"ffn_down", width, &layer->down}, 1);
}

/* The norm before a layer, or before the output. An encoder's file names it after what it follows. */
static module norm_before(const mr_arch *arch, int index) {
    if (arch->traits.is_encoder)
        return index == 0 ? (module){NO_LAYER, "token_embd_norm"} : (module){index - 1, "layer_output_norm"};
    return index == arch->n_layers ? (module){NO_LAYER, "output_norm"} : (module){index, "attn_norm"};
}

static bool expect_norms(const survey *s, int index, mr_layer *layer) {
    const mr_arch *arch = &s->weights->arch;
    const mr_traits *traits = &arch->traits;
    const struct {
        module in;
        mr_norm *norm;
        int size;
        bool exists;
    } norms[] = {
        {norm_before(arch, index), &layer->attention_norm, arch->width, true},
        {{index, traits->is_encoder ? "attn_output_norm" : "ffn_norm"}, &layer->ffn_norm, arch->width, true},
        {{index, "attn_q_norm"}, &layer->query_norm, arch->head_size, traits->head_norms},
        {{index, "attn_k_norm"}, &layer->key_norm, arch->head_size, traits->head_norms},
        {{index, "post_attention_norm"}, &layer->attention_out_norm, arch->width, traits->branch_norms},
        {{index, "post_ffw_norm"}, &layer->ffn_out_norm, arch->width, traits->branch_norms},
    };
    for (size_t i = 0; i < MR_COUNT(norms); i++) {
        if (norms[i].exists && !expect_norm(s, norms[i].in, norms[i].size, norms[i].norm)) return false;
    }
    return true;
}

static bool expect_layers(survey *s) {
    const mr_model_weights *weights = s->weights;
    for (int i = 0; i < weights->arch.n_layers; i++) {
        s->held = i >= weights->first_layer && i < weights->first_layer + weights->n_layers;
        mr_layer *layer = &weights->layers[s->held ? i - weights->first_layer : 0];
        if (!expect_matrices(s, i, layer) || !expect_norms(s, i, layer)) return false;
    }
    return true;
}

static bool expect_position_tables(survey *s) {
    mr_model_weights *weights = s->weights;
    const int width = weights->arch.width, n_positions = weights->arch.context_tokens;
    const module types = {NO_LAYER, "token_types"};
    const mr_gguf_tensor *type_table = weights->arch.traits.is_encoder ? find(s, types, "weight") : NULL;
    s->held = weights->has_input;
    return expect(s, (tensor_name){"position_embd.weight"}, n_positions, width,
                  (mr_part){NULL, 0, n_positions, width, .floats = &weights->positions}) &&
           (!type_table || expect(s, name_of(types, "weight"), (int)MR_MAX(type_table->rows, 1), width,
                                  values(0, width, &weights->token_type)));
}

/* Every stage holds them, and the one with the input hashes them. */
static bool expect_divisors(survey *s, const char *name, const float **divisors) {
    const int n_pairs = s->weights->arch.rope.size / 2;
    mr_part part = values(0, n_pairs, divisors);
    part.unhashed = !s->weights->has_input;
    s->held = true;
    return expect(s, name_of((module){NO_LAYER, name}, "weight"), 1, n_pairs, part);
}

static bool expect_positions(survey *s) {
    mr_model_weights *weights = s->weights;
    if (weights->arch.traits.positions == MR_POSITION_TABLE) return expect_position_tables(s);
    if (weights->arch.rope.has_long) {
        return expect_divisors(s, "rope_factors_short", &weights->rope_divisors) &&
               expect_divisors(s, "rope_factors_long", &weights->long_divisors);
    }
    return !mr_gguf_tensor_find(s->gguf, "rope_freqs.weight") ||
           expect_divisors(s, "rope_freqs", &weights->rope_divisors);
}

static bool expect_ends(survey *s, bool tied) {
    mr_model_weights *weights = s->weights;
    const mr_arch *arch = &weights->arch;
    const bool first = weights->has_input, last = weights->has_output;
    const bool gives_logits = last && !arch->pooling;
    s->held = first || (gives_logits && tied);
    mr_part part = {NULL, 0, arch->vocab_size, arch->width, &weights->embeddings.matrix, .unhashed = !first};
    if (!expect(s, (tensor_name){"token_embd.weight"}, arch->vocab_size, arch->width, part)) return false;
    s->held = last;
    if (!expect_norm(s, norm_before(arch, arch->n_layers), arch->width, &weights->output_norm)) return false;
    s->held = gives_logits;
    return tied || expect_linears(s, (module){NO_LAYER, NULL}, arch->width,
                                  &(projection){"output", arch->vocab_size, &weights->output}, 1);
}

static bool check_all_known(const survey *s) {
    for (size_t i = 0; i < mr_gguf_tensor_count(s->gguf); i++) {
        if (s->known[i]) continue;
        return mr_fail(s->err, MR_BAD_INPUT,
                       "the tensor %s is no part of the %s architecture as millrace knows it",
                       mr_gguf_tensor_at(s->gguf, i)->name, s->weights->arch.name);
    }
    return true;
}

static bool check_divisors(const float *divisors, int count, mr_error *err) {
    for (int i = 0; divisors && i < count; i++) {
        if (divisors[i] >= 0.01F) continue;
        return mr_fail(err, MR_BAD_INPUT, "a tensor of RoPE's factors holds %g, which is no divisor",
                       divisors[i]);
    }
    return true;
}

static survey start_survey(const mr_gguf *gguf, const mr_arch *arch, mr_share share, mr_error *err) {
    mr_model_weights *weights = mr_alloc(1, sizeof *weights);
    *weights = (mr_model_weights){
        *arch,           share.first_layer, share.n_layers,
        share.has_input, share.has_output,  .layers = mr_alloc((size_t)share.n_layers, sizeof(mr_layer))};
    return (survey){gguf, weights, mr_loader_create(gguf), mr_alloc(mr_gguf_tensor_count(gguf), sizeof(bool)),
                    .err = err};
}

static bool is_tied(const mr_gguf *gguf) {
    return !mr_gguf_tensor_find(gguf, "output.weight");
}

static bool expect_all(survey *s) {
    return expect_ends(s, is_tied(s->gguf)) && expect_positions(s) && expect_layers(s) && check_all_known(s);
}

bool mr_model_weights_survey(const mr_gguf *gguf, const mr_arch *arch, mr_share share, bool *used,
                             uint64_t *memory_bytes, mr_error *err) {
    survey s = start_survey(gguf, arch, share, err);
    s.used = used;
    bool ok = expect_all(&s);
    *memory_bytes = mr_loader_memory_bytes(s.loader);
    free(s.known);
    mr_loader_destroy(s.loader);
    mr_model_weights_destroy(s.weights);
    return ok;
}

mr_model_weights *mr_model_weights_load_share(const mr_gguf *gguf, const mr_arch *arch, mr_share share,
                                              mr_pool *pool, mr_error *err) {
    survey s = start_survey(gguf, arch, share, err);
    mr_model_weights *weights = s.weights;
    mr_loaded loaded = {0};
    bool ok = expect_all(&s) && mr_loader_run(s.loader, pool, &loaded, err) &&
              check_divisors(weights->rope_divisors, arch->rope.size / 2, err) &&
              check_divisors(weights->long_divisors, arch->rope.size / 2, err);
    weights->memory = loaded.memory;
    weights->memory_bytes = loaded.bytes;
    weights->hash = loaded.hash;
    if (is_tied(gguf) && !arch->pooling) weights->output = weights->embeddings;
    free(s.known);
    mr_loader_destroy(s.loader);
    if (ok) return weights;
    mr_model_weights_destroy(weights);
    return NULL;
}

mr_model_weights *mr_model_weights_load(const mr_gguf *gguf, const mr_arch *arch, int first_layer,
                                        int n_layers, mr_pool *pool, mr_error *err) {
    const mr_share share = {first_layer, n_layers, first_layer == 0,
                            first_layer + n_layers == arch->n_layers};
    return mr_model_weights_load_share(gguf, arch, share, pool, err);
}

void mr_model_weights_destroy(mr_model_weights *weights) {
    if (!weights) return;
    mr_unmap(weights->memory, weights->memory_bytes);
    free(weights->layers);
    free(weights);
}
