#include "engine/multiply.h"

#include <string.h>

#include "base/alloc.h"

enum {
    /* A task's rows. Their activations stay in the second-level cache while panels pass, and unpacking a
     * panel costs little beside them. */
    MAX_BLOCK_ROWS = 144,
    ROW_UNIT = 48, /* whole tiles in most tiers */
    MIN_BLOCK_ROWS = 16,
    TASKS_PER_THREAD = 32,
    PREPARE_TASK_VALUES = 16384,
};

typedef struct {
    mr_type type;
    mr_activations *rows; /* [group][row] */
} quantized_input;

struct mr_multiplier {
    const mr_kernels *kernels;
    mr_pool *pool;
    float norm_epsilon;
    bool norms_replace;
    mr_rows normed;
    mr_activations *activations;
    size_t memory_bytes;
};

/* One call of mr_multiply. Tasks are numbered by row block, then product, then columns. */
typedef struct {
    const mr_multiplier *multiplier;
    mr_input input;
    mr_rows x; /* after the norm */
    int depth, prepare_rows;
    quantized_input forms[MR_MAX_PRODUCTS];
    int n_forms;
    const mr_product *products;
    int block_rows, block_tasks;
    int task_panels[MR_MAX_PRODUCTS], n_tasks[MR_MAX_PRODUCTS];
} plan;

static size_t groups_in(int depth) {
    return (size_t)MR_CEIL_DIV(depth, MR_GROUP);
}

mr_multiplier *mr_multiplier_create(const mr_kernels *kernels, mr_pool *pool, const mr_arch *arch,
                                    int max_rows, mr_error *err) {
    size_t alone = groups_in(MR_MAX(arch->ffn_width, arch->n_heads * arch->head_size));
    size_t n_activations = (size_t)max_rows * MR_MAX(alone, MR_MAX_PRODUCTS * groups_in(arch->width));
    size_t stride = (size_t)arch->width + MR_PANEL;
    size_t bytes = n_activations * sizeof(mr_activations) + (size_t)max_rows * stride * sizeof(float);
    mr_activations *memory = mr_map(bytes, "activations (lower --batch-size)", err);
    if (!memory) return NULL;
    mr_multiplier *multiplier = mr_alloc(1, sizeof *multiplier);
    *multiplier = (mr_multiplier){kernels,
                                  pool,
                                  arch->norm_epsilon,
                                  arch->traits.is_encoder,
                                  {(float *)(memory + n_activations), stride},
                                  memory,
                                  bytes};
    return multiplier;
}

void mr_multiplier_destroy(mr_multiplier *multiplier) {
    if (!multiplier) return;
    mr_unmap(multiplier->activations, multiplier->memory_bytes);
    free(multiplier);
}

static const mr_activations *find_form(const plan *work, mr_type type) {
    for (int i = 0; i < work->n_forms; i++) {
        if (work->forms[i].type == type) return work->forms[i].rows;
    }
    return NULL;
}

static void need_form(plan *work, const mr_linear *linear) {
    if (!linear || !mr_layout_of(linear->matrix.type).bits || find_form(work, linear->matrix.type)) return;
    size_t offset = (size_t)work->n_forms * groups_in(work->depth) * (size_t)work->input.n_rows;
    work->forms[work->n_forms++] =
        (quantized_input){linear->matrix.type, work->multiplier->activations + offset};
}

void mr_normalize(const mr_kernels *kernels, const mr_norm *norm, float epsilon, const float *x, int n,
                  float *out) {
    if (norm->bias) {
        kernels->layer_norm(out, x, norm->weight, norm->bias, n, epsilon);
    } else {
        kernels->rms_norm(out, x, norm->weight, n, epsilon);
    }
}

static void prepare_rows(void *context, int task, int thread) {
    (void)thread;
    const plan *work = context;
    const mr_kernels *kernels = work->multiplier->kernels;
    const mr_input *input = &work->input;
    for (int r = task * work->prepare_rows; r < MR_MIN((task + 1) * work->prepare_rows, input->n_rows); r++) {
        float *x = mr_row(work->x, r);
        if (input->norm)
            mr_normalize(kernels, input->norm, work->multiplier->norm_epsilon, mr_row(input->x, r),
                         work->depth, x);
        for (int i = 0; i < work->n_forms; i++) {
            kernels->quantize(work->forms[i].type, x, work->depth, work->forms[i].rows + r,
                              (size_t)input->n_rows);
        }
    }
}

/* A group at a time, so that its weights stay in the first-level cache while the rows pass. */
static void multiply_float_panel(const plan *work, const mr_matrix *matrix, const uint8_t *panel,
                                 mr_block block, float *out) {
    size_t group_bytes = MR_PANEL * mr_type_row_bytes(matrix->type, MR_GROUP);
    for (int first = 0; first == 0 || first < work->depth; first += MR_GROUP) {
        const uint8_t *group = panel + (size_t)(first / MR_GROUP) * group_bytes;
        work->multiplier->kernels->multiply_floats(&(mr_float_product){
            matrix->type, group, group + group_bytes, MR_MIN(MR_GROUP, work->depth - first),
            mr_row(work->x, block.first_row) + first, work->x.stride, block.n_rows, out, MR_PANEL,
            first > 0});
    }
}

static void add_panel_row(float *restrict to, const float *restrict from) {
    for (int i = 0; i < MR_PANEL; i++) to[i] += from[i];
}

static void apply_linear(const plan *work, const mr_linear *linear, int panel, mr_block block,
                         float (*out)[MR_PANEL]) {
    const mr_matrix *matrix = &linear->matrix;
    const mr_activations *rows = find_form(work, matrix->type);
    if (rows) {
        work->multiplier->kernels->multiply_quantized(&(mr_quantized_product){
            matrix->type, mr_matrix_panel(matrix, panel), work->depth, rows + block.first_row,
            (size_t)work->input.n_rows, block.n_rows, (float *)out});
    } else {
        multiply_float_panel(work, matrix, mr_matrix_panel(matrix, panel), block, (float *)out);
    }
    for (int r = 0; linear->bias && r < block.n_rows; r++)
        add_panel_row(out[r], linear->bias + (size_t)panel * MR_PANEL);
}

static void activate(const mr_kernels *kernels, mr_activation activation, float *x, const float *up, int n) {
    switch (activation) {
    case MR_SILU: kernels->silu_gate(x, up, n); break;
    case MR_GELU_TANH: kernels->gelu(MR_GELU_FORM_TANH, x, up, n); break;
    case MR_GELU_ERF: kernels->gelu(MR_GELU_FORM_ERF, x, up, n); break;
    case MR_NO_ACTIVATION: break;
    }
}

static void compute_panel(const plan *work, const mr_product *product, int panel, mr_block block) {
    alignas(MR_CACHE_LINE) float sums[MAX_BLOCK_ROWS][MR_PANEL], up[MAX_BLOCK_ROWS][MR_PANEL];
    apply_linear(work, product->gate ? product->gate : product->linear, panel, block, sums);
    if (product->gate) apply_linear(work, product->linear, panel, block, up);
    activate(work->multiplier->kernels, product->activation, (float *)sums,
             product->gate ? (float *)up : NULL, block.n_rows * MR_PANEL);
    for (int r = 0; r < block.n_rows; r++) {
        float *out = mr_row(product->out, block.first_row + r) + (size_t)panel * MR_PANEL;
        if (product->add) {
            add_panel_row(out, sums[r]);
        } else {
            memcpy(out, sums[r], sizeof sums[r]);
        }
    }
}

static void compute_block(void *context, int task, int thread) {
    (void)thread;
    const plan *work = context;
    mr_block block = {.first_row = task / work->block_tasks * work->block_rows};
    block.n_rows = MR_MIN(work->block_rows, work->input.n_rows - block.first_row);
    int which = 0;
    for (task %= work->block_tasks; task >= work->n_tasks[which]; which++) task -= work->n_tasks[which];
    const mr_product *product = &work->products[which];
    int columns = work->task_panels[which] * MR_PANEL;
    block.first_column = task * columns;
    block.n_columns = MR_MIN(columns, product->linear->matrix.n_columns - block.first_column);
    for (int column = 0; column < block.n_columns; column += MR_PANEL) {
        compute_panel(work, product, (block.first_column + column) / MR_PANEL, block);
    }
    if (product->finish) product->finish(product->context, block);
}

static int plan_tasks(plan *work, int n_products) {
    int n_rows = work->input.n_rows, n_panels = 0;
    work->block_rows = MR_ROUND_UP(MR_CEIL_DIV(n_rows, MR_CEIL_DIV(n_rows, MAX_BLOCK_ROWS)), ROW_UNIT);
    for (int i = 0; i < n_products; i++) n_panels += mr_matrix_panels(&work->products[i].linear->matrix);
    const int n_threads = mr_pool_size(work->multiplier->pool);
    /* With more threads than panels, rows are cut finer, so that none is left without work. */
    while (work->block_rows > MIN_BLOCK_ROWS && MR_CEIL_DIV(n_rows, work->block_rows) * n_panels < n_threads)
        work->block_rows -= MIN_BLOCK_ROWS;
    int n_blocks = MR_CEIL_DIV(n_rows, work->block_rows);
    int wanted = MR_CEIL_DIV(n_threads * TASKS_PER_THREAD, n_blocks);
    for (int i = 0; i < n_products; i++) {
        const mr_product *product = &work->products[i];
        int unit = 1;
        while (product->finish && unit * MR_PANEL % product->column_unit != 0) unit++;
        work->task_panels[i] = MR_ROUND_UP(MR_MAX(1, n_panels / wanted), unit);
        work->n_tasks[i] = MR_CEIL_DIV(mr_matrix_panels(&product->linear->matrix), work->task_panels[i]);
        work->block_tasks += work->n_tasks[i];
    }
    return n_blocks * work->block_tasks;
}

void mr_multiply(mr_multiplier *multiplier, mr_input input, const mr_product *products, int n_products) {
    plan work = {multiplier, input, input.norm && !multiplier->norms_replace ? multiplier->normed : input.x,
                 products[0].linear->matrix.depth, .products = products};
    for (int i = 0; i < n_products; i++) {
        need_form(&work, products[i].linear);
        need_form(&work, products[i].gate);
    }
    work.prepare_rows = MR_CEIL_DIV(PREPARE_TASK_VALUES, work.depth);
    mr_pool_run(multiplier->pool, MR_CEIL_DIV(input.n_rows, work.prepare_rows), prepare_rows, &work);
    mr_pool_run(multiplier->pool, plan_tasks(&work, n_products), compute_block, &work);
}
