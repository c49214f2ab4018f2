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

void mr_attention_store(const mr_attention *attention, int layer, mr_kv_half half, const mr_place *places,
                        mr_rows from, mr_block block) {
    const size_t size = attention->head_size, padded = attention->padded_size;
    float head[MR_MAX_HEAD_SIZE];
    memset(head, 0, padded * sizeof *head);
    for (int column = block.first_column; column < block.first_column + block.n_columns;
         column += (int)size) {
        for (int row = block.first_row; row < block.first_row + block.n_rows; row++) {
            const mr_place *place = &places[row];
            mr_kv_address at = {place->pages[place->position / MR_PAGE_TOKENS], layer, column / (int)size,
                                half};
            memcpy(head, mr_row(from, row) + column, size * sizeof *head);
            if (half == MR_KEYS) mr_rope_apply(attention->rope, place->turns, head);
            mr_kv_store(attention->kv, at, place->position % MR_PAGE_TOKENS, head);
        }
    }
}

/* One task: some neighbouring rows, and one KV head. Its queries are numbered by row, then head. */
typedef struct {
    const mr_attention *attention;
    int layer, kv_head;
    const mr_place *places;
    int n_rows, n_positions;
    float *widened, *queries, *outputs;
    mr_rows scores;
} tile;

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
            int n_slots = MR_MIN(place->position + 1 - next.page_index * MR_PAGE_TOKENS, MR_PAGE_TOKENS);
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

static mr_kv_address address_of(const tile *work, reading at, mr_kv_half half) {
    return (mr_kv_address){at.page, work->layer, work->kv_head, half};
}

static void score(const tile *work) {
    const mr_attention *attention = work->attention;
    const reading first = next_reading(work, (reading){0});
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
static float softmax(const mr_attention *attention, float *scores, int n_positions) {
    int padded = MR_ROUND_UP(n_positions, MR_PAGE_TOKENS);
    for (int i = n_positions; i < padded; i++) scores[i] = -INFINITY;
    float largest = attention->kernels->max(scores, padded);
    return 1 / attention->kernels->exp_sum(scores, scores, padded, largest,
                                           1 / sqrtf((float)attention->head_size));
}

static void sum_values(const tile *work) {
    const mr_attention *attention = work->attention;
    for (reading at = next_reading(work, (reading){0}), next; at.n_rows > 0; at = next) {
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

static void attend(void *context, int task, int thread) {
    const layer_work *layer = context;
    const mr_attention *attention = layer->attention;
    const int *bounds = &attention->tile_starts[task % layer->n_tiles];
    tile work = {attention, layer->layer, task / layer->n_tiles, layer->places + bounds[0],
                 .n_rows = bounds[1] - bounds[0]};
    for (int row = 0; row < work.n_rows; row++)
        work.n_positions = MR_MAX(work.n_positions, work.places[row].position + 1);
    const size_t size = attention->head_size, padded = attention->padded_size,
                 group = (size_t)attention->group;
    const size_t n_queries = (size_t)work.n_rows * group, stride = layer->rows.stride;
    work.widened = attention->scratch + (size_t)thread * attention->scratch_floats;
    work.queries = work.widened + MR_PAGE_TOKENS * padded;
    work.outputs = work.queries + n_queries * padded;
    work.scores = (mr_rows){work.outputs + n_queries * padded, score_stride(work.n_positions)};
    float *heads = mr_row(layer->rows, bounds[0]) + (size_t)work.kv_head * group * size;

    for (size_t q = 0; q < n_queries; q++) {
        memcpy(work.queries + q * padded, heads + q / group * stride + q % group * size,
               size * sizeof(float));
        mr_rope_apply(attention->rope, work.places[q / group].turns, work.queries + q * padded);
    }
    score(&work);
    float scales[MR_MAX_HEADS];
    for (size_t q = 0; q < n_queries; q++) {
        scales[q] = softmax(attention, mr_row(work.scores, (int)q), work.places[q / group].position + 1);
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
