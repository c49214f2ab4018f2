#include "engine/footprint.h"

#include "base/alloc.h"
#include "base/host.h"
#include "engine/kv.h"
#include "engine/runtime.h"

/* These are measured, and tests/e2e/test_info.py holds their sum to a real peak. */
enum {
    PROGRAM_BYTES = 16 << 20,   /* code, libraries, stacks, and the ends of huge pages */
    TOKENIZER_TOKEN_BYTES = 96, /* for each token of the vocabulary, with its merge */
    SAMPLER_TOKEN_BYTES = 16,   /* the same, for each thread */
    SCORE_ROWS = 48,            /* each thread keeps as many queries' scores for a whole context */
};

static uint64_t packed_bytes(const mr_gguf_tensor *tensor) {
    if (tensor->rows == 1 || tensor->columns % MR_CHUNK != 0)
        return (uint64_t)(tensor->rows * tensor->columns) * sizeof(float);
    mr_matrix matrix = mr_matrix_shape(tensor->type, (int)tensor->columns, (int)tensor->rows);
    return mr_matrix_bytes(&matrix);
}

/* What one token of a step needs: its rows of floats, and a matrix product's input in 8 bits. */
static uint64_t row_bytes(const mr_arch *arch) {
    uint64_t width = (uint64_t)arch->width, ffn = (uint64_t)arch->ffn_width, head = (uint64_t)arch->head_size;
    uint64_t floats = 2 * width + ffn + head * (uint64_t)(arch->n_heads + 2 * arch->n_kv_heads + 1);
    return floats * sizeof(float) + MR_CEIL_DIV(MR_MAX(ffn, width), MR_GROUP) * sizeof(mr_activations);
}

uint64_t mr_footprint_working_bytes(const mr_arch *arch, mr_stage_limits limits, int threads, bool has_ends) {
    uint64_t vocabulary = has_ends ? (uint64_t)arch->vocab_size : 0, rows = (uint64_t)limits.max_rows;
    uint64_t outputs =
        arch->pooling ? rows * (uint64_t)arch->width : (uint64_t)mr_stage_max_logits(limits) * vocabulary;
    uint64_t score_rows = (uint64_t)MR_MAX(SCORE_ROWS, arch->n_heads / arch->n_kv_heads);
    uint64_t thread =
        vocabulary * SAMPLER_TOKEN_BYTES + score_rows * sizeof(float) * (uint64_t)limits.context_tokens;
    return PROGRAM_BYTES + vocabulary * TOKENIZER_TOKEN_BYTES + outputs * sizeof(float) +
           (uint64_t)threads * thread + rows * row_bytes(arch);
}

bool mr_footprint_estimate(const mr_gguf *gguf, mr_arch *arch, const mr_engine_options *options,
                           mr_footprint *footprint, mr_error *err) {
    mr_stage_limits limits;
    if (!mr_runtime_settle(arch, options, &limits, err)) return false;
    int threads = options->threads ? options->threads : mr_host_cpu_count();
    uint64_t job_tokens = MR_ROUND_UP((uint64_t)limits.context_tokens, MR_PAGE_TOKENS);
    *footprint = (mr_footprint){
        .limits = limits,
        .threads = threads,
        .working_bytes = mr_footprint_working_bytes(arch, limits, threads, true),
        .kv_token_bytes = mr_kv_token_bytes(arch, arch->n_layers, limits.kv_types),
        .least_kv_tokens = job_tokens,
        .most_kv_tokens = options->kv_tokens ? MR_ROUND_UP((uint64_t)options->kv_tokens, MR_PAGE_TOKENS)
                                             : job_tokens * (uint64_t)limits.max_outputs,
    };
    for (size_t i = 0; i < mr_gguf_tensor_count(gguf); i++)
        footprint->weights_bytes += packed_bytes(mr_gguf_tensor_at(gguf, i));
    return true;
}
