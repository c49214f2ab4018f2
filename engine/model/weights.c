#include "engine/model/weights.h"

#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"

enum { TASK_BYTES = 1 << 20 };

/* A tensor that this run of layers needs: a matrix or a vector. */
typedef struct {
    const mr_gguf_tensor *tensor;
    mr_matrix *matrix;
    const float **vector;
    bool hashed;
    size_t offset; /* in the weights' memory */
} entry;

typedef struct {
    const mr_gguf *gguf;
    mr_model_weights *weights;
    bool *known; /* for each tensor of the file */
    entry *entries;
    size_t n_entries, capacity;
    size_t largest_panel_bytes; /* as the file has it */
    mr_error *err;

    const entry *current;
    int task_panels;
    uint8_t *buffers; /* a panel for each thread */
    atomic_uint_fast64_t hash;
    atomic_bool failed;
} loader;

typedef enum { NEEDED, OPTIONAL } presence;

/* Frees `name`. Without a target in `wanted`, the tensor is only checked: another stage holds it. */
static bool expect(loader *load, char *name, presence need, int columns, int rows, entry wanted) {
    const mr_gguf_tensor *tensor = mr_gguf_tensor_find(load->gguf, name);
    bool ok =
        tensor || need == OPTIONAL || mr_fail(load->err, MR_BAD_INPUT, "the tensor %s is missing", name);
    free(name);
    if (!tensor) return ok;
    if (tensor->columns != columns || tensor->rows != rows) {
        return mr_fail(load->err, MR_BAD_INPUT,
                       "the tensor %s is %lld by %lld, but the model's settings make it %d by %d",
                       tensor->name, (long long)tensor->rows, (long long)tensor->columns, rows, columns);
    }
    if (wanted.vector && mr_layout_of(tensor->type).bits) {
        return mr_fail(load->err, MR_BAD_INPUT, "the tensor %s is quantized, but a vector must be floats",
                       tensor->name);
    }
    load->known[tensor - mr_gguf_tensor_at(load->gguf, 0)] = true;
    if (!wanted.matrix && !wanted.vector) return true;

    size_t bytes = MR_ROUND_UP((size_t)columns, MR_PANEL) * sizeof(float);
    if (wanted.matrix) {
        *wanted.matrix = mr_matrix_shape(tensor->type, columns, rows);
        bytes = mr_matrix_bytes(wanted.matrix);
    }
    size_t panel_bytes = mr_type_row_bytes(tensor->type, (size_t)columns) * (wanted.matrix ? MR_PANEL : 1);
    load->largest_panel_bytes = MR_MAX(load->largest_panel_bytes, MR_ROUND_UP(panel_bytes, MR_CACHE_LINE));
    wanted.tensor = tensor;
    wanted.offset = load->weights->memory_bytes;
    load->weights->memory_bytes += MR_ROUND_UP(bytes, MR_CACHE_LINE);
    load->entries = mr_grow(load->entries, &load->capacity, load->n_entries + 1, sizeof wanted);
    load->entries[load->n_entries++] = wanted;
    return true;
}

static entry vector_if(bool held, const float **vector) {
    return (entry){.vector = held ? vector : NULL, .hashed = true};
}

static entry matrix_if(bool held, mr_linear *linear) {
    return (entry){.matrix = held ? &linear->matrix : NULL, .hashed = true};
}

static bool expect_layer(loader *load, int index) {
    const mr_model_weights *weights = load->weights;
    const mr_arch *arch = &weights->arch;
    bool held = index >= weights->first_layer && index < weights->first_layer + weights->n_layers;
    mr_layer *layer = &weights->layers[held ? index - weights->first_layer : 0];
    int width = arch->width, q_width = arch->n_heads * arch->head_size,
        kv_width = arch->n_kv_heads * arch->head_size;
    const struct {
        const char *name;
        int depth, n_columns;
        mr_linear *linear;
    } linears[] = {
        {"attn_q", width, q_width, &layer->query},
        {"attn_k", width, kv_width, &layer->key},
        {"attn_v", width, kv_width, &layer->value},
        {"attn_output", q_width, width, &layer->attention_out},
        {"ffn_gate", width, arch->ffn_width, &layer->gate},
        {"ffn_up", width, arch->ffn_width, &layer->up},
        {"ffn_down", arch->ffn_width, width, &layer->down},
    };
    for (size_t i = 0; i < MR_COUNT(linears); i++) {
        if (!expect(load, mr_sprintf("blk.%d.%s.weight", index, linears[i].name), NEEDED, linears[i].depth,
                    linears[i].n_columns, matrix_if(held, linears[i].linear)) ||
            !expect(load, mr_sprintf("blk.%d.%s.bias", index, linears[i].name), OPTIONAL,
                    linears[i].n_columns, 1, vector_if(held, &linears[i].linear->bias))) {
            return false;
        }
    }
    return expect(load, mr_sprintf("blk.%d.attn_norm.weight", index), NEEDED, width, 1,
                  vector_if(held, &layer->attention_norm)) &&
           expect(load, mr_sprintf("blk.%d.ffn_norm.weight", index), NEEDED, width, 1,
                  vector_if(held, &layer->ffn_norm));
}

static bool expect_model(loader *load, bool tied) {
    mr_model_weights *weights = load->weights;
    const mr_arch *arch = &weights->arch;
    bool first = weights->first_layer == 0, last = mr_model_weights_are_last(weights);
    entry embeddings = matrix_if(first || (last && tied), &weights->embeddings);
    entry divisors = vector_if(true, &weights->rope_divisors);
    embeddings.hashed = divisors.hashed = first; /* several stages may hold these */
    if (!expect(load, mr_strdup("token_embd.weight"), NEEDED, arch->width, arch->vocab_size, embeddings) ||
        !expect(load, mr_strdup("rope_freqs.weight"), OPTIONAL, arch->rope_size / 2, 1, divisors) ||
        !expect(load, mr_strdup("output_norm.weight"), NEEDED, arch->width, 1,
                vector_if(last, &weights->output_norm)) ||
        !expect(load, mr_strdup("output.weight"), OPTIONAL, arch->width, arch->vocab_size,
                matrix_if(last, &weights->output))) {
        return false;
    }
    for (int i = 0; i < arch->n_layers; i++) {
        if (!expect_layer(load, i)) return false;
    }
    for (size_t i = 0; i < mr_gguf_tensor_count(load->gguf); i++) {
        if (load->known[i]) continue;
        return mr_fail(load->err, MR_BAD_INPUT,
                       "the tensor %s is no part of the %s architecture as millrace knows it",
                       mr_gguf_tensor_at(load->gguf, i)->name, arch->name);
    }
    return true;
}

/* Reads up to a panel of rows, and adds them to the hash, in a way that does not depend on the order. */
static bool read_panel(loader *load, int panel, uint8_t *rows) {
    const mr_gguf_tensor *tensor = load->current->tensor;
    size_t full = MR_PANEL * mr_type_row_bytes(tensor->type, (size_t)tensor->columns),
           offset = (size_t)panel * full;
    size_t size = MR_MIN(full, tensor->bytes - offset);
    mr_error err;
    bool ok =
        mr_gguf_read(load->gguf, tensor, offset, size, rows, &err) &&
        (mr_type_is_finite(tensor->type, rows, size) ||
         mr_fail(&err, MR_BAD_INPUT,
                 "the tensor %s holds values that are not finite numbers: fetch or convert the model again",
                 tensor->name));
    if (!ok) {
        if (!atomic_exchange(&load->failed, true)) *load->err = err;
        return false;
    }
    uint64_t seed = mr_hash(mr_hash_mix(tensor->type, (uint64_t)panel), tensor->name, strlen(tensor->name));
    if (load->current->hashed) atomic_fetch_add(&load->hash, mr_hash(seed, rows, size));
    if (load->current->matrix) memset(rows + size, 0, full - size);
    return true;
}

static void pack_panels(void *context, int task, int thread) {
    loader *load = context;
    const mr_matrix *matrix = load->current->matrix;
    uint8_t *rows = load->buffers + (size_t)thread * load->largest_panel_bytes;
    int end = MR_MIN((task + 1) * load->task_panels, mr_matrix_panels(matrix));
    for (int panel = task * load->task_panels; panel < end && read_panel(load, panel, rows); panel++) {
        mr_matrix_pack(matrix, panel, rows);
    }
}

static void load_entry(loader *load, const entry *next, mr_pool *pool) {
    void *memory = load->weights->memory + next->offset;
    load->current = next;
    if (next->matrix) {
        next->matrix->data = memory;
        load->task_panels = (int)MR_CEIL_DIV(TASK_BYTES, next->matrix->panel_bytes);
        mr_pool_run(pool, MR_CEIL_DIV(mr_matrix_panels(next->matrix), load->task_panels), pack_panels, load);
    } else if (read_panel(load, 0, load->buffers)) {
        float *values = memory;
        for (size_t i = 0; i < (size_t)next->tensor->columns; i++)
            values[i] = mr_float_at(next->tensor->type, load->buffers, i);
        *next->vector = values;
    }
}

static bool load_entries(loader *load, mr_pool *pool) {
    mr_model_weights *weights = load->weights;
    size_t buffer_bytes = (size_t)mr_pool_size(pool) * load->largest_panel_bytes;
    weights->memory = mr_map(weights->memory_bytes, "the weights", load->err);
    load->buffers = weights->memory ? mr_map(buffer_bytes, "reading the weights", load->err) : NULL;
    if (!load->buffers) return false;
    for (size_t i = 0; i < load->n_entries && !load->failed; i++) load_entry(load, &load->entries[i], pool);
    mr_unmap(load->buffers, buffer_bytes);
    weights->hash = load->hash;
    return !load->failed;
}

static bool check_divisors(const mr_model_weights *weights, mr_error *err) {
    for (int i = 0; weights->rope_divisors && i < weights->arch.rope_size / 2; i++) {
        if (weights->rope_divisors[i] >= 0.01F) continue;
        return mr_fail(err, MR_BAD_INPUT, "rope_freqs.weight holds %g, which is no divisor",
                       weights->rope_divisors[i]);
    }
    return true;
}

mr_model_weights *mr_model_weights_load(const mr_gguf *gguf, const mr_arch *arch, int first_layer,
                                        int n_layers, mr_pool *pool, mr_error *err) {
    mr_model_weights *weights = mr_alloc(1, sizeof *weights);
    *weights = (mr_model_weights){*arch, first_layer, n_layers,
                                  .layers = mr_alloc((size_t)n_layers, sizeof(mr_layer))};
    loader load = {gguf, weights, mr_alloc(mr_gguf_tensor_count(gguf), sizeof(bool)), .err = err};
    bool tied = !mr_gguf_tensor_find(gguf, "output.weight");
    bool ok = expect_model(&load, tied) && load_entries(&load, pool) && check_divisors(weights, err);
    if (tied) weights->output = weights->embeddings;
    free(load.known);
    free(load.entries);
    if (ok) return weights;
    mr_model_weights_destroy(weights);
    return NULL;
}

void mr_model_weights_destroy(mr_model_weights *weights) {
    if (!weights) return;
    mr_unmap(weights->memory, weights->memory_bytes);
    free(weights->layers);
    free(weights);
}
