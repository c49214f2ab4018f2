/* A stream of frames, as a peer or a worker would read it. Each step that is accepted is computed, so that
 * the sanitizers see whether the checks were enough. */
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "engine/forward.h"
#include "engine/model/gguf_writer.h"
#include "rpc/split.h"
#include "tests/fuzz/fuzz.h"

enum { WIDTH = 32, MAX_FRAME_BYTES = 1 << 16, MAX_MEMORY_BYTES = 24 << 20 };

static bool read_zeros(void *context, size_t index, uint64_t offset, size_t size, void *out, mr_error *err) {
    (void)context, (void)index, (void)offset, (void)err;
    memset(out, 0, size);
    return true;
}

typedef struct {
    mr_model_weights *weights;
    mr_stage *stage;
    mr_stage_limits limits;
} holder;

static void release(holder *held) {
    if (held->stage) held->stage->destroy(held->stage);
    mr_model_weights_destroy(held->weights);
    *held = (holder){0};
}

static bool is_small(const mr_gguf *outline, const mr_arch *arch, const mr_assignment *given, mr_error *err) {
    uint64_t bytes = 0;
    return given->share.first_layer + given->share.n_layers <= arch->n_layers &&
           mr_split_check_steps(arch, &given->limits, err) &&
           mr_model_weights_survey(outline, arch, given->share, NULL, &bytes, err) &&
           bytes + mr_split_other_bytes(arch, given->limits, given->share, 1) < MAX_MEMORY_BYTES;
}

static void take_assignment(holder *held, const mr_rpc_frame *frame) {
    static mr_pool *pool;
    mr_error err;
    mr_assignment given;
    mr_arch arch;
    release(held);
    if (!pool) pool = mr_pool_create(1, &err);
    if (!mr_assignment_decode(frame, &given, &err)) return;
    mr_gguf *outline = mr_gguf_open_outline(given.outline, read_zeros, NULL, &err);
    if (outline && mr_arch_read(outline, &arch, &err) && is_small(outline, &arch, &given, &err))
        held->weights = mr_model_weights_load_share(outline, &arch, given.share, pool, &err);
    if (held->weights)
        held->stage = mr_forward_create(held->weights, &mr_kernels_scalar, pool, given.limits, &err);
    held->limits = given.limits;
    mr_gguf_close(outline);
}

static bool take_step(const holder *held, const mr_rpc_frame *frame) {
    if (!held->stage) return false;
    mr_error err;
    mr_step step;
    mr_span *spans = mr_alloc((size_t)held->limits.max_rows, sizeof *spans);
    const float *rows =
        mr_rpc_step_decode(frame, &held->limits, held->weights->arch.width, spans, &step, &err);
    if (rows) {
        fuzz_check(frame->size <= mr_rpc_step_bytes(&held->limits, held->weights->arch.width));
        for (int i = 0; i < step.n_pages; i++)
            fuzz_check(step.pages[i] >= 0 && step.pages[i] < held->limits.n_pages);
        fuzz_check(held->stage->run(held->stage, &step, rows, &err));
    }
    free(spans);
    return rows != NULL;
}

static void take_others(const mr_rpc_frame *frame) {
    mr_error err;
    mr_rpc_info info;
    int64_t busy_ns = 0;
    if (mr_rpc_info_decode(frame, &info, &err)) fuzz_check(strlen(info.kernels) < sizeof info.kernels);
    if (mr_rpc_rows_decode(frame, 1, WIDTH, &busy_ns, &err)) fuzz_check(busy_ns >= 0);
    (void)mr_rpc_number_decode(frame, &(uint64_t){0}, &err);
}

/* Returns how many steps it computed. */
static int read_stream(const uint8_t *data, size_t size) {
    mr_rpc_reader reader = {0};
    holder held = {0};
    mr_error err = {0};
    int n_steps = 0;
    for (size_t at = 0, piece = 0; at < size; at += piece) {
        uint8_t *space = mr_rpc_reader_space(&reader, &piece);
        fuzz_check(piece > 0);
        piece = MR_MIN(MR_MIN(piece, size - at), 1 + mr_hash_mix(size, at) % 40);
        memcpy(space, data + at, piece);
        mr_rpc_frame *frame = NULL;
        if (!mr_rpc_reader_advance(&reader, piece, MAX_FRAME_BYTES, &frame, &err)) break;
        if (!frame) continue;
        const size_t bytes = MR_RPC_HEADER_BYTES + frame->size;
        fuzz_check(memcmp(mr_rpc_frame_bytes(frame), data + at + piece - bytes, bytes) == 0);
        if (frame->type == MR_RPC_ASSIGN) take_assignment(&held, frame);
        if (frame->type == MR_RPC_STEP) n_steps += take_step(&held, frame);
        take_others(frame);
        free(frame);
    }
    mr_rpc_reader_end(&reader, &err);
    free(reader.frame);
    release(&held);
    return n_steps;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_stream(data, size);
    return 0;
}

static void add_frame(mr_buf *stream, mr_rpc_frame *frame) {
    mr_buf_add(stream, mr_rpc_frame_bytes(frame), MR_RPC_HEADER_BYTES + frame->size);
    free(frame);
}

static void write_outline(mr_buf *out) {
    static const char *const matrices[] = {"token_embd",   "blk.0.attn_q",      "blk.0.attn_k",
                                           "blk.0.attn_v", "blk.0.attn_output", "blk.0.ffn_gate",
                                           "blk.0.ffn_up", "blk.0.ffn_down"};
    static const char *const norms[] = {"output_norm.weight", "blk.0.attn_norm.weight",
                                        "blk.0.ffn_norm.weight"};
    mr_gguf_writer *writer = mr_gguf_writer_create();
    mr_gguf_put_string(writer, "general.architecture", MR_STR("llama"));
    mr_gguf_put_u32(writer, "llama.block_count", 1);
    mr_gguf_put_u32(writer, "llama.context_length", 64);
    mr_gguf_put_u32(writer, "llama.embedding_length", WIDTH);
    mr_gguf_put_u32(writer, "llama.feed_forward_length", WIDTH);
    mr_gguf_put_u32(writer, "llama.attention.head_count", 2);
    mr_gguf_put_u32(writer, "llama.attention.sliding_window", 20);
    mr_gguf_put_f32(writer, "llama.attention.layer_norm_rms_epsilon", 1e-5F);
    for (size_t i = 0; i < MR_COUNT(norms); i++) mr_gguf_put_tensor(writer, norms[i], MR_TYPE_F32, WIDTH, 1);
    for (size_t i = 0; i < MR_COUNT(matrices); i++) {
        char *name = mr_sprintf("%s.weight", matrices[i]);
        mr_gguf_put_tensor(writer, name, i % 2 ? MR_TYPE_Q4_0 : MR_TYPE_F16, WIDTH, WIDTH);
        free(name);
    }
    mr_gguf_writer_header(writer, out);
    mr_gguf_writer_destroy(writer);
}

void fuzz_seeds(void (*add)(mr_str input)) {
    mr_buf stream = {0}, outline = {0}, layout = {0};
    write_outline(&outline);
    const mr_assignment assignment = {
        {.n_layers = 1}, {8, 2, 64, .n_pages = 3}, &(mr_digest){{0}}, 1, mr_buf_str(&outline)};
    add_frame(&stream, mr_assignment_encode(&assignment));
    mr_rpc_step_layout(&(mr_step){(mr_span[]){{31, 2, 0, 0, 31, 1}, {0, 1, .page_table = 2}}, NULL,
                                  (int32_t[]){2, 0, 1}, 2, 3, 0, 3},
                       &layout);
    add_frame(&stream, mr_rpc_step_encode(mr_buf_str(&layout), 3, WIDTH, &(float *){0}));
    fuzz_check(read_stream((const uint8_t *)stream.data, stream.size) == 1);
    add(mr_buf_str(&stream));

    const mr_rpc_info info = mr_rpc_info_make("avx2", 4, 1 << 30);
    mr_buf_truncate(&stream, 0);
    add_frame(&stream, mr_rpc_frame_create(MR_RPC_BEAT, NULL, 0));
    add_frame(&stream, mr_rpc_frame_create(MR_RPC_INFO, &info, sizeof info));
    add_frame(&stream, mr_rpc_frame_create(MR_RPC_READY, NULL, sizeof(uint64_t)));
    add_frame(&stream, mr_rpc_rows_encode((float[WIDTH]){0}, 1, WIDTH, 5));
    add(mr_buf_str(&stream));
    mr_buf_free(&stream);
    mr_buf_free(&outline);
    mr_buf_free(&layout);
}
