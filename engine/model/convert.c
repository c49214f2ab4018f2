#include "engine/model/convert.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/progress.h"
#include "engine/model/convert_plan.h"
#include "engine/model/hf_tokenizer.h"
#include "engine/model/quantize.h"

enum {
    CHUNK_VALUES = 1 << 22, /* read, encoded and written at a time */
    TASK_VALUES = 1 << 14,
    PIECE_VALUES = 256, /* widened at a time: a whole number of any type's blocks */
    QUANTIZATION_VERSION = 2,
};

static const struct {
    const char *name;
    mr_type type, output_type;
    uint32_t file_type; /* general.file_type has a numbering of its own */
} quants[] = {
    [MR_QUANT_Q8_0] = {"q8_0", MR_TYPE_Q8_0, MR_TYPE_Q8_0, 7},
    [MR_QUANT_Q4_0] = {"q4_0", MR_TYPE_Q4_0, MR_TYPE_Q6_K, 2},
    [MR_QUANT_F16] = {"f16", MR_TYPE_F16, MR_TYPE_F16, 1},
    [MR_QUANT_BF16] = {"bf16", MR_TYPE_BF16, MR_TYPE_BF16, 32},
    [MR_QUANT_F32] = {"f32", MR_TYPE_F32, MR_TYPE_F32, 0},
};

const char *const mr_convert_side_files[] = {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja",
                                             "generation_config.json", NULL};

const char *mr_quant_name(mr_quant quant) {
    return quants[quant].name;
}

typedef struct {
    mr_hf_config config;
    mr_safetensors *weights;
    mr_convert_plan plan;
    mr_gguf_writer *writer;
    mr_pool *pool;
    mr_progress *progress;
    int64_t read_bytes;
} conversion;

/* Some rows of one tensor, on their way. */
typedef struct {
    mr_type in_type, out_type;
    size_t columns, rows, rows_per_task;
    size_t head_rows; /* 1 unless each head's halves are to be interleaved */
    char *in, *out;
    atomic_bool out_of_range;
} chunk;

static bool encode_row(const chunk *c, size_t row) {
    size_t in_head = row % c->head_rows,
           from = row - in_head + in_head / 2 + in_head % 2 * (c->head_rows / 2);
    for (size_t column = 0; column < c->columns; column += PIECE_VALUES) {
        float values[PIECE_VALUES];
        size_t count = MR_MIN(c->columns - column, PIECE_VALUES);
        mr_widen(c->in_type, c->in + mr_type_row_bytes(c->in_type, from * c->columns + column), count,
                 values);
        char *out = c->out + mr_type_row_bytes(c->out_type, row * c->columns + column);
        if (!mr_quantize(c->out_type, values, count, out)) return false;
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

static bool write_chunk(conversion *job, const mr_safetensor *source, size_t first_row, chunk *c,
                        mr_error *err) {
    size_t count = c->rows * c->columns;
    if (!mr_safetensors_read(job->weights, source, first_row * c->columns, count, c->in, err)) return false;
    mr_pool_run(job->pool, (int)MR_CEIL_DIV(c->rows, c->rows_per_task), encode_rows, c);
    if (c->out_of_range) {
        return mr_fail(err, MR_BAD_INPUT, "tensor %s holds a NaN, an infinity or a value too large for %s",
                       source->name, mr_type_find(c->out_type)->name);
    }
    job->read_bytes += (int64_t)mr_type_row_bytes(c->in_type, count);
    mr_progress_update(job->progress, job->read_bytes);
    return mr_gguf_writer_write(job->writer, c->out, mr_type_row_bytes(c->out_type, count), err);
}

static bool write_tensor(conversion *job, const mr_convert_step *step, mr_error *err) {
    const mr_safetensor *source = step->source;
    bool is_vector = source->rows == 1; /* taken as a column, so that a bias moves as its matrix's rows do */
    size_t rows = (size_t)(is_vector ? source->columns : source->rows);
    chunk c = {
        .in_type = source->type,
        .out_type = step->type,
        .columns = is_vector ? 1 : (size_t)source->columns,
        .head_rows = step->interleave ? (size_t)job->config.head_size : 1,
    };
    c.rows_per_task = MR_CEIL_DIV(TASK_VALUES, c.columns);
    size_t chunk_rows = MR_MIN(rows, MR_ROUND_UP(MR_CEIL_DIV(CHUNK_VALUES, c.columns), c.head_rows));
    size_t in_bytes = mr_type_row_bytes(c.in_type, chunk_rows * c.columns);
    size_t bytes = in_bytes + mr_type_row_bytes(c.out_type, chunk_rows * c.columns);
    c.in = mr_map(bytes, "conversion", err);
    if (!c.in) return false;
    c.out = c.in + in_bytes;

    bool ok = true;
    for (size_t row = 0; ok && row < rows; row += c.rows) {
        c.rows = MR_MIN(chunk_rows, rows - row);
        ok = write_chunk(job, source, row, &c, err);
    }
    mr_unmap(c.in, bytes);
    return ok;
}

static int count_rope_divisors(const mr_hf_config *config) {
    return config->rope == MR_HF_ROPE_LLAMA3 ? config->head_size / 2 : 0;
}

static bool write_tensors(conversion *job, const char *path, mr_error *err) {
    int n_divisors = count_rope_divisors(&job->config);
    int64_t total_bytes = 0;
    if (n_divisors) mr_gguf_put_tensor(job->writer, "rope_freqs.weight", MR_TYPE_F32, n_divisors, 1);
    for (size_t i = 0; i < job->plan.count; i++) {
        const mr_convert_step *step = &job->plan.steps[i];
        const mr_safetensor *source = step->source;
        mr_gguf_put_tensor(job->writer, step->name, step->type, source->columns, source->rows);
        total_bytes += (int64_t)mr_type_row_bytes(source->type, (size_t)source->columns) * source->rows;
    }

    job->progress = mr_progress_create("converting", MR_PROGRESS_BYTES, 0, total_bytes);
    bool ok = mr_gguf_writer_start(job->writer, path, err);
    for (int pair = 0; ok && pair < n_divisors; pair++) {
        float divisor = mr_hf_config_rope_divisor(&job->config, pair);
        ok = mr_gguf_writer_write(job->writer, &divisor, sizeof divisor, err);
    }
    for (size_t i = 0; ok && i < job->plan.count; i++) ok = write_tensor(job, &job->plan.steps[i], err);
    mr_progress_destroy(job->progress);
    return ok && mr_gguf_writer_finish(job->writer, err);
}

static bool put_keys(const char *folder, mr_hf_config *config, mr_gguf_writer *writer, mr_error *err) {
    if (!mr_hf_config_load(folder, config, err)) return false;
    mr_hf_config_put(config, writer);
    return mr_hf_tokenizer_put(folder, config->n_vocabulary, writer, err);
}

bool mr_convert_check(const char *folder, mr_error *err) {
    mr_hf_config config;
    mr_gguf_writer *writer = mr_gguf_writer_create();
    bool ok = put_keys(folder, &config, writer, err);
    mr_gguf_writer_destroy(writer);
    return ok;
}

bool mr_convert(const char *folder, mr_quant quant, const char *path, mr_pool *pool, mr_error *err) {
    conversion job = {.writer = mr_gguf_writer_create(), .pool = pool};
    if (put_keys(folder, &job.config, job.writer, err)) job.weights = mr_safetensors_open(folder, err);
    mr_gguf_put_u32(job.writer, "general.file_type", quants[quant].file_type);
    mr_gguf_put_u32(job.writer, "general.quantization_version", QUANTIZATION_VERSION);
    bool ok = job.weights &&
              mr_convert_plan_make(&job.plan, &job.config, job.weights, quants[quant].type,
                                   quants[quant].output_type, err) &&
              write_tensors(&job, path, err);
    mr_convert_plan_free(&job.plan);
    mr_safetensors_close(job.weights);
    mr_gguf_writer_destroy(job.writer);
    return ok;
}
