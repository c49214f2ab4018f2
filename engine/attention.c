#include "engine/attention.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"

enum {
    TILE_QUERIES = 48, /* enough to share each page among many; few enough that their scores stay cached */
    TASKS_PER_THREAD = 4,
    SCORE_PADDING = 16, /* keeps rows of scores out of each other's cache sets */
};

struct mr_attention {
    const mr_kernels *kernels;
    mr_pool *pool;
    const mr_rope *rope;
    const mr_model_weights *weights;
    size_t head_size, padded_size; /* the latter in whole panels */
    int n_kv_heads, group;         /* `group` query heads share a KV head */
    int max_tile_rows;
    mr_kv *kv;
    float *scratch; /* for each thread: a widened page, [queries][padded_size] twice, then the scores */
    size_t scratch_floats;
    int *tile_starts;
};

static size_t scratch_bytes(const mr_attention *attention) {
    return (size_t)mr_pool_size(attention->pool) * attention->scratch_floats * sizeof(float);
}

static size_t score_stride(int n_positions) {
    return MR_ROUND_UP((size_t)n_positions, MR_PAGE_TOKENS) + SCORE_PADDING;
}

mr_attention *mr_attention_create(const mr_kernels *kernels, mr_pool *pool, const mr_model_weights *weights,
                                  const mr_rope *rope, mr_stage_limits limits, mr_error *err) {
    const mr_arch *arch = &weights->arch;
    mr_attention *attention = mr_alloc(1, sizeof *attention);
    *attention = (mr_attention){
        kernels,
        pool,
        rope,
        weights,
        .head_size = (size_t)arch->head_size,
        .padded_size = MR_ROUND_UP((size_t)arch->head_size, MR_PANEL),
        .n_kv_heads = arch->n_kv_heads,
        .group = arch->n_heads / arch->n_kv_heads,
        .tile_starts = mr_alloc((size_t)limits.max_rows + 1, sizeof(int)),
    };
    attention->max_tile_rows = MR_MAX(1, TILE_QUERIES / attention->group);
    attention->scratch_floats = MR_PAGE_TOKENS * attention->padded_size +
                                (size_t)attention->max_tile_rows * (size_t)attention->group *
                                    (2 * attention->padded_size + score_stride(limits.context_tokens));
    attention->kv = mr_kv_create(kernels, arch, weights->n_layers, limits, err);
    if (attention->kv)
        attention->scratch = mr_map(scratch_bytes(attention), "attention (lower --ctx-size)", err);
    if (attention->scratch) return attention;
    mr_attention_destroy(attention);
    return NULL;
}

void mr_attention_destroy(mr_attention *attention) {
    if (!attention) return;
    mr_kv_destroy(attention->kv);
    mr_unmap(attention->scratch, scratch_bytes(attention));
    free(attention->tile_starts);
    free(attention);
}

static int window_of(const mr_attention *attention, int layer) {
    return mr_arch_window(&attention->weights->arch, attention->weights->first_layer + layer);
}

/* Makes a query or a key ready to be multiplied. */
static void place_head(const mr_attention *attention, const mr_norm *norm, int window, const mr_place *place,
                       float *head) {
    const mr_arch *arch = &attention->weights->arch;
    if (norm->weight) mr_normalize(attention->kernels, norm, arch->norm_epsilon, head, arch->head_size, head);
    mr_rope_apply(attention->rope, place->turns, window > 0, head);
}

void mr_attention_store(const mr_attention *attention, int layer, mr_kv_half half, const mr_place *places,
                        mr_rows from, mr_block block) {
    const size_t size = attention->head_size, padded = attention->padded_size;
    const mr_norm *norm = &attention->weights->layers[layer].key_norm;
    const int window = window_of(attention, layer);
    float head[MR_MAX_HEAD_SIZE];
    memset(head, 0, padded * sizeof *head);
    for (int column = block.first_column; column < block.first_column + block.n_columns;
         column += (int)size) {
        for (int row = block.first_row; row < block.first_row + block.n_rows; row++) {
            const mr_place *place = &places[row];
            mr_kv_address at = {place->pages[place->position / MR_PAGE_TOKENS], layer, column / (int)size,
                                half};
            memcpy(head, mr_row(from, row) + column, size * sizeof *head);
            if (half == MR_KEYS) place_head(attention, norm, window, place, head);
            mr_kv_store(attention->kv, at, place->position % MR_PAGE_TOKENS, head);
        }
    }
}

typedef struct {
    const mr_kv *kv;
    int layer;
    const mr_step *step;
} copying;

/* One task is one half of one KV head. */
static void copy_half(void *context, int task, int thread) {
    (void)thread;
    const copying *work = context;
    const mr_step *step = work->step;
    for (const mr_span *span = step->spans; span < step->spans + step->n_spans; span++) {
        if (span->n_copied == 0) continue;
        mr_kv_copy(work->kv,
                   (mr_kv_address){span->source_page, work->layer, task / 2, (mr_kv_half)(task % 2)},
                   step->pages[span->page_table + span->first_position / MR_PAGE_TOKENS], span->n_copied);
    }
}

void mr_attention_copy(const mr_attention *attention, int layer, const mr_step *step) {
    bool is_any = false;
    for (int i = 0; i < step->n_spans; i++) is_any = is_any || step->spans[i].n_copied > 0;
    if (is_any)
        mr_pool_run(attention->pool, 2 * attention->n_kv_heads, copy_half,
                    &(copying){attention->kv, layer, step});
}

/* One task: some neighbouring rows, and one KV head. Its queries are numbered by row, then head. */
typedef struct {
    const mr_attention *attention;
    int layer, kv_head;
    const mr_place *places;
    int n_rows, window;
    int first_page, n_positions; /* that any of the rows sees */
    float *widened, *queries, *outputs;
    mr_rows scores;
} tile;

static int first_seen(const tile *work, const mr_place *place) {
    return work->window ? MR_MAX(place->end - work->window, 0) : 0;
}

/* The rows of a tile that read the same page. There are none left once n_rows is 0. */
typedef struct {
    int page_index, first_row, n_rows;
    int32_t page;
    int n_slots; /* that any of them may see */
} reading;

static reading next_reading(const tile *work, reading last) {
    reading next = {.page_index = last.page_index};
    for (int row = last.first_row + last.n_rows; next.page_index * MR_PAGE_TOKENS < work->n_positions;
         row = 0, next.page_index++) {
        for (; row < work->n_rows; row++) {
            const mr_place *place = &work->places[row];
            int n_slots = MR_MIN(place->end - next.page_index * MR_PAGE_TOKENS, MR_PAGE_TOKENS);
            if (first_seen(work, place) >= (next.page_index + 1) * MR_PAGE_TOKENS) n_slots = 0;
            if (next.n_rows > 0 && (n_slots <= 0 || place->pages[next.page_index] != next.page)) break;
            if (n_slots <= 0) continue;
            if (next.n_rows++ == 0) next.first_row = row;
            next.page = place->pages[next.page_index];
            next.n_slots = MR_MAX(next.n_slots, n_slots);
        }
        if (next.n_rows > 0) break;
    }
    return next;
}

static reading first_reading(const tile *work) {
    return next_reading(work, (reading){.page_index = work->first_page});
}

static mr_kv_address address_of(const tile *work, reading at, mr_kv_half half) {
    return (mr_kv_address){at.page, work->layer, work->kv_head, half};
}

static void score(const tile *work) {
    const mr_attention *attention = work->attention;
    const reading first = first_reading(work);
    for (reading at = first, next; at.n_rows > 0; at = next) {
        next = next_reading(work, at);
        int query = at.first_row * attention->group;
        mr_kv_panels keys =
            mr_kv_read(attention->kv, address_of(work, at, MR_KEYS),
                       next.n_rows ? address_of(work, next, MR_KEYS) : address_of(work, first, MR_VALUES),
                       work->widened);
        attention->kernels->multiply_floats(&(mr_float_product){
            .type = keys.type,
            .panel = keys.data,
            .next_panel = keys.next,
            .depth = (int)attention->head_size,
            .rows = work->queries + (size_t)query * attention->padded_size,
            .row_stride = attention->padded_size,
            .n_rows = at.n_rows * attention->group,
            .out = mr_row(work->scores, query) + (size_t)at.page_index * MR_PAGE_TOKENS,
            .out_stride = work->scores.stride,
        });
    }
}

/* Leaves the weights unnormalised, and returns what normalises them. */
static float softmax(const mr_attention *attention, float *scores, int first, int end) {
    const int start = first - first % MR_PAGE_TOKENS, n = MR_ROUND_UP(end, MR_PAGE_TOKENS) - start;
    for (int i = start; i < first; i++) scores[i] = -INFINITY;
    for (int i = end; i < start + n; i++) scores[i] = -INFINITY;
    scores += start;
    float largest = attention->kernels->max(scores, n);
    return 1 / attention->kernels->exp_sum(scores, scores, n, largest, attention->weights->arch.score_scale);
}

static void sum_values(const tile *work) {
    const mr_attention *attention = work->attention;
    for (reading at = first_reading(work), next; at.n_rows > 0; at = next) {
        next = next_reading(work, at);
        int query = at.first_row * attention->group;
        mr_kv_panels values = mr_kv_read(attention->kv, address_of(work, at, MR_VALUES),
                                         address_of(work, next.n_rows ? next : at, MR_VALUES), work->widened);
        for (size_t i = 0; i < attention->padded_size; i += MR_PANEL) {
            attention->kernels->multiply_floats(&(mr_float_product){
                .type = values.type,
                .panel = values.data + i / MR_PANEL * values.square_bytes,
                .next_panel = values.next + i / MR_PANEL * values.square_bytes,
                .depth = at.n_slots,
                .rows = mr_row(work->scores, query) + (size_t)at.page_index * MR_PAGE_TOKENS,
                .row_stride = work->scores.stride,
                .n_rows = at.n_rows * attention->group,
                .out = work->outputs + (size_t)query * attention->padded_size + i,
                .out_stride = attention->padded_size,
                .resume = at.page_index > 0,
            });
        }
    }
}

typedef struct {
    const mr_attention *attention;
    int layer, n_tiles;
    const mr_place *places;
    mr_rows rows;
} layer_work;

static tile make_tile(const layer_work *layer, int task, int thread) {
    const mr_attention *attention = layer->attention;
    const int *bounds = &attention->tile_starts[task % layer->n_tiles];
    tile work = {attention,
                 layer->layer,
                 task / layer->n_tiles,
                 layer->places + bounds[0],
                 bounds[1] - bounds[0],
                 window_of(attention, layer->layer),
                 .first_page = INT32_MAX};
    for (const mr_place *place = work.places; place < work.places + work.n_rows; place++) {
        work.first_page = MR_MIN(work.first_page, first_seen(&work, place) / MR_PAGE_TOKENS);
        work.n_positions = MR_MAX(work.n_positions, place->end);
    }
    const size_t n_values = (size_t)work.n_rows * (size_t)attention->group * attention->padded_size;
    work.widened = attention->scratch + (size_t)thread * attention->scratch_floats;
    work.queries = work.widened + MR_PAGE_TOKENS * attention->padded_size;
    work.outputs = work.queries + n_values;
    work.scores = (mr_rows){work.outputs + n_values, score_stride(work.n_positions)};
    if (work.window) memset(work.outputs, 0, n_values * sizeof(float)); /* a chain may start on any page */
    return work;
}

static void attend(void *context, int task, int thread) {
    const layer_work *layer = context;
    const mr_attention *attention = layer->attention;
    const tile work = make_tile(layer, task, thread);
    const mr_norm *norm = &attention->weights->layers[work.layer].query_norm;
    const size_t size = attention->head_size, padded = attention->padded_size,
                 group = (size_t)attention->group;
    const size_t n_queries = (size_t)work.n_rows * group, stride = layer->rows.stride;
    float *heads =
        mr_row(layer->rows, (int)(work.places - layer->places)) + (size_t)work.kv_head * group * size;

    for (size_t q = 0; q < n_queries; q++) {
        memcpy(work.queries + q * padded, heads + q / group * stride + q % group * size,
               size * sizeof(float));
        place_head(attention, norm, work.window, &work.places[q / group], work.queries + q * padded);
    }
    score(&work);
    float scales[MR_MAX_HEADS];
    for (size_t q = 0; q < n_queries; q++) {
        const mr_place *place = &work.places[q / group];
        scales[q] = softmax(attention, mr_row(work.scores, (int)q), first_seen(&work, place), place->end);
    }
    sum_values(&work);
    for (size_t q = 0; q < n_queries; q++) { /* a masked position can turn -0 into +0, so every -0 goes */
        float *out = heads + q / group * stride + q % group * size;
        for (size_t i = 0; i < size; i++) out[i] = work.outputs[q * padded + i] * scales[q] + 0.0F;
    }
}

void mr_attention_run(mr_attention *attention, int layer, const mr_place *places, mr_rows queries,
                      int n_rows) {
    int fair = n_rows * attention->n_kv_heads / (mr_pool_size(attention->pool) * TASKS_PER_THREAD);
    int tile_rows = MR_MIN(MR_MAX(1, fair), attention->max_tile_rows), n_tiles = 0;
    for (int row = 0, start = 0; row < n_rows; row++) {
        if (row > 0 && row - start < tile_rows && places[row].pages[0] == places[start].pages[0]) continue;
        attention->tile_starts[n_tiles++] = start = row;
    }
    attention->tile_starts[n_tiles] = n_rows;
    layer_work work = {attention, layer, n_tiles, places, queries};
    mr_pool_run(attention->pool, n_tiles * attention->n_kv_heads, attend, &work);
}
