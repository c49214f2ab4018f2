#include "engine/forward.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "engine/attention.h"

typedef struct {
    mr_stage stage;
    const mr_model_weights *weights;
    const mr_kernels *kernels;
    mr_pool *pool;
    mr_multiplier *multiplier;
    mr_attention *attention;
    mr_rope rope;

    /* A row for each token of the step. */
    mr_rows hidden;       /* [width] */
    mr_rows heads;        /* [n_heads * head_size]: the queries, then what they attend to */
    mr_rows keys, values; /* [n_kv_heads * head_size] */
    mr_rows ffn;          /* [ffn_width] */
    mr_rows branch;       /* [width]: where a branch's output is normed before it is added */
    mr_rows turns;        /* RoPE's */
    mr_rows result;       /* as stage.h has it */
    mr_place *places;
    float *memory;
    size_t memory_bytes;

    const mr_step *step;
    const float *in;
    int n_rows, layer;
    const mr_norm *branch_norm;
    int64_t times_ns[MR_OP_COUNT], lap_ns;
} forward;

static void lap(forward *pass, mr_op op) {
    int64_t now_ns = mr_clock_ns();
    pass->times_ns[op] += now_ns - pass->lap_ns;
    pass->lap_ns = now_ns;
}

static size_t hidden_bytes(const forward *pass) {
    return (size_t)pass->weights->arch.width * sizeof(float);
}

static void add_row(float *restrict to, const float *restrict from, int n) {
    for (int i = 0; i < n; i++) to[i] += from[i];
}

void mr_forward_embed(const mr_model_weights *weights, int32_t token, int position, float *out) {
    const int width = weights->arch.width;
    mr_matrix_column(&weights->embeddings.matrix, token, out);
    if (weights->arch.traits.scaled_input) {
        const float scale = sqrtf((float)width);
        for (int i = 0; i < width; i++) out[i] *= scale;
    }
    if (weights->token_type) add_row(out, weights->token_type, width);
    if (weights->positions) add_row(out, weights->positions + (size_t)position * (size_t)width, width);
}

static void start_row(void *context, int row, int thread) {
    (void)thread;
    const forward *pass = context;
    const mr_model_weights *weights = pass->weights;
    const int position = pass->places[row].position;
    mr_rope_turns(&pass->rope, position, mr_row(pass->turns, row));
    if (!pass->in) {
        mr_forward_embed(weights, pass->step->tokens[row], position, mr_row(pass->hidden, row));
    } else {
        memcpy(mr_row(pass->hidden, row), pass->in + (size_t)row * (size_t)weights->arch.width,
               hidden_bytes(pass));
    }
}

static void start_rows(forward *pass) {
    const mr_step *step = pass->step;
    int row = 0;
    for (const mr_span *span = step->spans; span < step->spans + step->n_spans; span++) {
        for (int i = 0; i < span->n_rows; i++, row++) {
            int end = span->first_position + (pass->weights->arch.traits.is_encoder ? span->n_rows : i + 1);
            pass->places[row] = (mr_place){span->first_position + i, end, step->pages + span->page_table,
                                           mr_row(pass->turns, row)};
        }
    }
    pass->n_rows = row;
    mr_pool_run(pass->pool, row, start_row, pass);
}

static void keep_output_rows(forward *pass) {
    const mr_step *step = pass->step;
    int end = 0;
    pass->n_rows = 0;
    for (const mr_span *span = step->spans; span < step->spans + step->n_spans; span++) {
        end += span->n_rows;
        for (int row = end - span->n_outputs; row < end; row++, pass->n_rows++) {
            if (row == pass->n_rows) continue;
            pass->places[pass->n_rows] = pass->places[row];
            memcpy(mr_row(pass->hidden, pass->n_rows), mr_row(pass->hidden, row), hidden_bytes(pass));
        }
    }
}

static void store_keys(void *context, mr_block block) {
    const forward *pass = context;
    mr_attention_store(pass->attention, pass->layer, MR_KEYS, pass->places, pass->keys, block);
}

static void store_values(void *context, mr_block block) {
    const forward *pass = context;
    mr_attention_store(pass->attention, pass->layer, MR_VALUES, pass->places, pass->values, block);
}

static void multiply(forward *pass, mr_op op, mr_rows x, const mr_norm *norm, const mr_product *products,
                     int n) {
    if (pass->n_rows > 0) mr_multiply(pass->multiplier, (mr_input){x, pass->n_rows, norm}, products, n);
    lap(pass, op);
}

static void add_normed_row(void *context, int row, int thread) {
    (void)thread;
    const forward *pass = context;
    const mr_arch *arch = &pass->weights->arch;
    float *branch = mr_row(pass->branch, row);
    mr_normalize(pass->kernels, pass->branch_norm, arch->norm_epsilon, branch, arch->width, branch);
    add_row(mr_row(pass->hidden, row), branch, arch->width);
}

/* hidden += linear(x), or norm(linear(x)) where the architecture has that norm. */
static void add_branch(forward *pass, mr_op op, mr_rows x, const mr_linear *linear, const mr_norm *norm) {
    if (!norm->weight) {
        multiply(pass, op, x, NULL, &(mr_product){linear, .out = pass->hidden, .add = true}, 1);
        return;
    }
    multiply(pass, op, x, NULL, &(mr_product){linear, .out = pass->branch}, 1);
    pass->branch_norm = norm;
    mr_pool_run(pass->pool, pass->n_rows, add_normed_row, pass);
    lap(pass, op);
}

static void run_layer(forward *pass, const mr_layer *layer, bool is_last) {
    const mr_traits *traits = &pass->weights->arch.traits;
    const int head_size = pass->weights->arch.head_size;
    const mr_product qkv[] = {
        {&layer->key, .out = pass->keys, .finish = store_keys, .context = pass, .column_unit = head_size},
        {&layer->value, .out = pass->values, .finish = store_values, .context = pass,
         .column_unit = head_size},
        {&layer->query, .out = pass->heads},
    };
    if (is_last && pass->step->n_outputs < pass->n_rows) { /* the other rows only leave their KV here */
        multiply(pass, MR_OP_QKV, pass->hidden, &layer->attention_norm, qkv, 2);
        keep_output_rows(pass);
        multiply(pass, MR_OP_QKV, pass->hidden, &layer->attention_norm, qkv + 2, 1);
    } else {
        multiply(pass, MR_OP_QKV, pass->hidden, &layer->attention_norm, qkv, 3);
    }

    /* hidden += out(attention(q, k, v)) */
    mr_attention_copy(pass->attention, pass->layer, pass->step);
    mr_attention_run(pass->attention, pass->layer, pass->places, pass->heads, pass->n_rows);
    lap(pass, MR_OP_ATTENTION);
    add_branch(pass, MR_OP_ATTENTION_OUT, pass->heads, &layer->attention_out, &layer->attention_out_norm);

    /* hidden += down(activation(gate(x)) * up(x)), where x = norm(hidden) */
    multiply(pass, MR_OP_GATE_UP, pass->hidden, &layer->ffn_norm,
             &(mr_product){&layer->up, traits->ungated ? NULL : &layer->gate, pass->ffn,
                           .activation = traits->activation},
             1);
    add_branch(pass, MR_OP_DOWN, pass->ffn, &layer->down, &layer->ffn_out_norm);
}

static void norm_result_row(void *context, int row, int thread) {
    (void)thread;
    const forward *pass = context;
    const mr_model_weights *weights = pass->weights;
    mr_normalize(pass->kernels, &weights->output_norm, weights->arch.norm_epsilon, mr_row(pass->hidden, row),
                 weights->arch.width, mr_row(pass->result, row));
}

static void compute_logits(forward *pass) {
    const mr_model_weights *weights = pass->weights;
    multiply(pass, MR_OP_LOGITS, pass->hidden, &weights->output_norm,
             &(mr_product){&weights->output, .out = pass->result}, 1);
    for (int row = 0; row < pass->n_rows; row++) {
        for (size_t i = (size_t)weights->arch.vocab_size; i < pass->result.stride; i++)
            mr_row(pass->result, row)[i] = -INFINITY;
    }
}

static const float *run(mr_stage *stage, const mr_step *step, const float *in, mr_error *err) {
    (void)err;
    forward *pass = (forward *)stage;
    const mr_model_weights *weights = pass->weights;
    const bool is_last = weights->has_output;
    pass->step = step;
    pass->in = in;
    pass->lap_ns = mr_clock_ns();
    start_rows(pass);
    lap(pass, MR_OP_EMBED);
    for (pass->layer = 0; pass->layer < weights->n_layers; pass->layer++) {
        run_layer(pass, &weights->layers[pass->layer], is_last && pass->layer == weights->n_layers - 1);
    }
    if (is_last && weights->n_layers == 0) keep_output_rows(pass);
    if (is_last && weights->arch.pooling) {
        mr_pool_run(pass->pool, pass->n_rows, norm_result_row, pass);
    } else if (is_last) {
        compute_logits(pass);
    } else {
        for (int row = 0; row < pass->n_rows; row++)
            memcpy(mr_row(pass->result, row), mr_row(pass->hidden, row), hidden_bytes(pass));
    }
    return pass->result.data;
}

static void destroy(mr_stage *stage) {
    forward *pass = (forward *)stage;
    mr_attention_destroy(pass->attention);
    mr_multiplier_destroy(pass->multiplier);
    mr_unmap(pass->memory, pass->memory_bytes);
    free(pass->places);
    free(pass);
}

/* A stride that is a power of two would put a column of every row in the same cache set. */
static size_t padded(int n_columns) {
    return MR_ROUND_UP((size_t)n_columns, MR_PANEL) | MR_PANEL;
}

static bool map_rows(forward *pass, mr_stage_limits limits, mr_error *err) {
    const mr_arch *arch = &pass->weights->arch;
    const bool gives_logits = pass->weights->has_output && !arch->pooling;
    const struct {
        mr_rows *rows;
        size_t stride;
        int count;
    } parts[] = {
        {&pass->hidden, padded(arch->width), limits.max_rows},
        {&pass->heads, padded(arch->n_heads * arch->head_size), limits.max_rows},
        {&pass->keys, padded(arch->n_kv_heads * arch->head_size), limits.max_rows},
        {&pass->values, padded(arch->n_kv_heads * arch->head_size), limits.max_rows},
        {&pass->ffn, padded(arch->ffn_width), limits.max_rows},
        {&pass->branch, padded(arch->width), arch->traits.branch_norms ? limits.max_rows : 0},
        {&pass->turns, padded(mr_rope_turns_size(&pass->rope)), limits.max_rows},
        {&pass->result, gives_logits ? mr_logits_stride(arch->vocab_size) : (size_t)arch->width,
         gives_logits ? mr_stage_max_logits(limits) : limits.max_rows},
    };
    for (size_t i = 0; i < MR_COUNT(parts); i++)
        pass->memory_bytes += parts[i].stride * (size_t)parts[i].count * sizeof(float);
    float *next = pass->memory =
        mr_map(pass->memory_bytes, "activations (lower --batch-size or --parallel)", err);
    for (size_t i = 0; next && i < MR_COUNT(parts); i++) {
        *parts[i].rows = (mr_rows){next, parts[i].stride};
        next += parts[i].stride * (size_t)parts[i].count;
    }
    return next != NULL;
}

mr_stage *mr_forward_create(const mr_model_weights *weights, const mr_kernels *kernels, mr_pool *pool,
                            mr_stage_limits limits, mr_error *err) {
    forward *pass = mr_alloc(1, sizeof *pass);
    pass->stage = (mr_stage){.run = run, .destroy = destroy};
    pass->weights = weights;
    pass->kernels = kernels;
    pass->pool = pool;
    pass->places = mr_alloc((size_t)limits.max_rows, sizeof(mr_place));
    mr_rope_init(&pass->rope, weights, limits.context_tokens);
    pass->multiplier = mr_multiplier_create(kernels, pool, &weights->arch, limits.max_rows, err);
    if (pass->multiplier)
        pass->attention = mr_attention_create(kernels, pool, weights, &pass->rope, limits, err);
    if (pass->attention && map_rows(pass, limits, err)) return &pass->stage;
    destroy(&pass->stage);
    return NULL;
}

const int64_t *mr_forward_times_ns(const mr_stage *stage) {
    return ((const forward *)stage)->times_ns;
}
