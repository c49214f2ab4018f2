#include "engine/model/recode.h"

#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/progress.h"
#include "engine/model/quantize.h"

enum {
    CHUNK_VALUES = 1 << 22, /* read, encoded and written at a time */
    TASK_VALUES = 1 << 14,
    PIECE_VALUES = 256, /* widened at a time: a whole number of any type's blocks */
    QUANTIZATION_VERSION = 2,
};

typedef struct {
    mr_gguf_writer *writer;
    mr_pool *pool;
    mr_progress *progress;
    int64_t read_bytes;
} stream;

/* Some rows of one tensor, on their way. A vector counts as a column, so that a bias moves as its matrix's
 * rows do. */
typedef struct {
    const mr_recode_tensor *tensor;
    mr_type type;
    size_t all_rows, columns;
    size_t first_row, rows, rows_per_task;
    size_t head_rows;   /* 1 unless each head's halves are to be interleaved */
    size_t value_bytes; /* in the source */
    char *in, *out;     /* `in` is [rows][columns], or [columns][rows] if it is to be transposed */
    atomic_bool out_of_range;
} chunk;

static bool read_chunk(const chunk *c, mr_error *err) {
    const mr_recode_tensor *tensor = c->tensor;
    size_t n_runs = tensor->transpose ? c->columns : 1, row_bytes = c->columns / n_runs * c->value_bytes;
    size_t start = c->first_row * row_bytes, run_bytes = c->rows * row_bytes;
    if (tensor->values) {
        memcpy(c->in, (const char *)tensor->values + start, run_bytes);
        return true;
    }
    bool ok = true;
    for (size_t run = 0; ok && run < n_runs; run++) {
        uint64_t offset = tensor->place.offset + run * c->all_rows * row_bytes + start;
        ok = mr_file_read_at(tensor->place.fd, tensor->place.path, offset, run_bytes, c->in + run * run_bytes,
                             err);
    }
    return ok;
}

static void gather(const chunk *c, size_t row, size_t column, size_t count, float *values) {
    const mr_recode_tensor *tensor = c->tensor;
    if (tensor->transpose) {
        for (size_t i = 0; i < count; i++)
            mr_widen(tensor->source_type, c->in + ((column + i) * c->rows + row) * c->value_bytes, 1,
                     values + i);
    } else {
        mr_widen(tensor->source_type, c->in + (row * c->columns + column) * c->value_bytes, count, values);
    }
    for (size_t i = 0; tensor->add != 0 && i < count; i++) values[i] += tensor->add;
}

static bool encode_row(const chunk *c, size_t row) {
    size_t in_head = row % c->head_rows;
    size_t from = row - in_head + in_head / 2 + in_head % 2 * (c->head_rows / 2);
    for (size_t column = 0; column < c->columns; column += PIECE_VALUES) {
        float values[PIECE_VALUES];
        size_t count = MR_MIN(c->columns - column, PIECE_VALUES);
        gather(c, from, column, count, values);
        char *out = c->out + mr_type_row_bytes(c->type, row * c->columns + column);
        if (!mr_quantize(c->type, values, count, out)) return false;
    }
    return true;
}

static void encode_rows(void *context, int task, int thread) {
    (void)thread;
    chunk *c = context;
    size_t first = (size_t)task * c->rows_per_task;
    for (size_t row = first; row < MR_MIN(first + c->rows_per_task, c->rows); row++) {
        if (!encode_row(c, row)) c->out_of_range = true;
    }
}

static bool write_chunk(stream *s, chunk *c, mr_error *err) {
    size_t count = c->rows * c->columns;
    if (!read_chunk(c, err)) return false;
    mr_pool_run(s->pool, (int)MR_CEIL_DIV(c->rows, c->rows_per_task), encode_rows, c);
    if (c->out_of_range) {
        return mr_fail(err, MR_BAD_INPUT, "tensor %s holds a NaN, an infinity or a value too large for %s",
                       c->tensor->source_name, mr_type_find(c->type)->name);
    }
    s->read_bytes += (int64_t)(count * c->value_bytes);
    mr_progress_update(s->progress, s->read_bytes);
    return mr_gguf_writer_write(s->writer, c->out, mr_type_row_bytes(c->type, count), err);
}

static bool write_tensor(stream *s, const mr_recode_tensor *tensor, mr_type type, mr_error *err) {
    bool is_vector = tensor->rows == 1;
    chunk c = {
        .tensor = tensor,
        .type = type,
        .all_rows = (size_t)(is_vector ? tensor->columns : tensor->rows),
        .columns = is_vector ? 1 : (size_t)tensor->columns,
        .head_rows = (size_t)MR_MAX(tensor->head_size, 1),
        .value_bytes = mr_type_row_bytes(tensor->source_type, 1),
    };
    c.rows_per_task = MR_CEIL_DIV(TASK_VALUES, c.columns);
    size_t chunk_rows = MR_MIN(c.all_rows, MR_ROUND_UP(MR_CEIL_DIV(CHUNK_VALUES, c.columns), c.head_rows));
    size_t in_bytes = chunk_rows * c.columns * c.value_bytes;
    size_t bytes = in_bytes + mr_type_row_bytes(type, chunk_rows * c.columns);
    c.in = mr_map(bytes, "conversion", err);
    if (!c.in) return false;
    c.out = c.in + in_bytes;

    bool ok = true;
    for (; ok && c.first_row < c.all_rows; c.first_row += c.rows) {
        c.rows = MR_MIN(chunk_rows, c.all_rows - c.first_row);
        ok = write_chunk(s, &c, err);
    }
    mr_unmap(c.in, bytes);
    return ok;
}

static mr_type type_of(const mr_mix *mix, const mr_recode_tensor *tensor) {
    return mr_mix_type(mix, tensor->name, tensor->rows, tensor->columns);
}

bool mr_recode(const mr_recode_job *job, mr_gguf_writer *writer, const char *path, mr_pool *pool,
               mr_error *err) {
    const mr_recode_tensor *end = job->tensors + job->count;
    mr_mix mix = job->mix;
    for (const mr_recode_tensor *tensor = job->tensors; tensor < end; tensor++)
        mix.has_output |= strcmp(tensor->name, "output.weight") == 0;

    int64_t total_bytes = 0;
    mr_gguf_put_u32(writer, "general.file_type", mr_quant_file_type(mix.quant));
    mr_gguf_put_u32(writer, "general.quantization_version", QUANTIZATION_VERSION);
    for (const mr_recode_tensor *tensor = job->tensors; tensor < end; tensor++) {
        mr_gguf_put_tensor(writer, tensor->name, type_of(&mix, tensor), tensor->columns, tensor->rows);
        total_bytes +=
            (int64_t)mr_type_row_bytes(tensor->source_type, (size_t)tensor->columns) * tensor->rows;
    }

    stream s = {writer, pool,
                .progress = mr_progress_create(job->activity, MR_PROGRESS_BYTES, 0, total_bytes)};
    bool ok = mr_gguf_writer_start(writer, path, err);
    for (const mr_recode_tensor *tensor = job->tensors; ok && tensor < end; tensor++)
        ok = write_tensor(&s, tensor, type_of(&mix, tensor), err);
    mr_progress_destroy(s.progress);
    return ok && mr_gguf_writer_finish(writer, err);
}
