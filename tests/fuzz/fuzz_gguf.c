/* A GGUF file, or two parts of one with a mark between them. Whatever opens can be read in full. */
#include "base/alloc.h"
#include "engine/model/arch.h"
#include "engine/model/gguf_format.h"
#include "engine/model/gguf_writer.h"
#include "tests/fuzz/folder.h"

#define MARK "<NEXT PART>"
#define FIRST "m-00001-of-00002.gguf"

static void touch(mr_str text) {
    mr_str copy = mr_str_copy(text); /* for the sanitizer to watch */
    mr_str_free(&copy);
}

static void read_key(const mr_gguf *gguf, const char *key) {
    mr_error err;
    bool flag = false;
    double number = 0;
    mr_str text = {0}, *texts = NULL;
    int32_t *ints = NULL;
    float *floats = NULL;
    size_t n_texts = 0, count = 0;
    int n_kinds =
        mr_gguf_bool(gguf, key, &flag, &err) + mr_gguf_float(gguf, key, &number, &err) +
        mr_gguf_string(gguf, key, &text, &err) + mr_gguf_strings(gguf, key, &texts, &n_texts, &err) +
        mr_gguf_ints(gguf, key, &ints, &count, &err) + mr_gguf_floats(gguf, key, &floats, &count, &err);
    fuzz_check(n_kinds <= 1);
    touch(text);
    for (size_t i = 0; i < n_texts; i++) touch(texts[i]);
    free(texts);
    free(ints);
    free(floats);
}

static void read_tensors(const mr_gguf *gguf, size_t input_bytes) {
    uint64_t total = 0;
    for (size_t i = 0; i < mr_gguf_tensor_count(gguf); i++) {
        const mr_gguf_tensor *tensor = mr_gguf_tensor_at(gguf, i);
        total += tensor->bytes;
        fuzz_check(total <= input_bytes && mr_gguf_tensor_find(gguf, tensor->name) == tensor);
        mr_error err;
        uint8_t *bytes = mr_alloc(tensor->bytes, 1);
        fuzz_check(mr_gguf_read(gguf, tensor, 0, tensor->bytes, bytes, &err));
        (void)mr_type_is_finite(tensor->type, bytes, tensor->bytes);
        free(bytes);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mr_str rest = {size ? (const char *)data : "", size};
    fuzz_put(FIRST, fuzz_next(&rest, MR_STR(MARK)));
    fuzz_put("m-00002-of-00002.gguf", rest);
    mr_error err;
    mr_gguf *gguf = mr_gguf_open(fuzz_path(FIRST), &err);
    fuzz_check(gguf || err.status == MR_BAD_INPUT);
    if (!gguf) return 0;

    for (size_t i = 0; i < gguf->n_keys; i++) read_key(gguf, gguf->keys[i].name);
    read_tensors(gguf, size);
    mr_arch arch;
    fuzz_check(mr_arch_read(gguf, &arch, &err) || err.status == MR_BAD_INPUT);
    mr_gguf_writer *writer = mr_gguf_writer_create();
    mr_gguf_put_keys_of(writer, gguf, (const char *const[]){NULL});
    mr_gguf_writer_destroy(writer);
    mr_gguf_close(gguf);
    return 0;
}

static void put_model(mr_gguf_writer *writer) {
    static const char *const sizes[] = {"llama.block_count", "llama.context_length", "llama.embedding_length",
                                        "llama.feed_forward_length"};
    mr_gguf_put_string(writer, "general.architecture", MR_STR("llama"));
    mr_gguf_put_u32(writer, "general.alignment", MR_GGUF_ALIGNMENT);
    for (size_t i = 0; i < MR_COUNT(sizes); i++) mr_gguf_put_u32(writer, sizes[i], 32);
    mr_gguf_put_u32(writer, "llama.attention.head_count", 2);
    mr_gguf_put_f32(writer, "llama.attention.layer_norm_rms_epsilon", 1e-5F);
    mr_gguf_put_string(writer, "llama.rope.scaling.type", MR_STR("linear"));
    mr_gguf_put_bool(writer, "on", true);
    mr_gguf_put_strings(writer, "words", (mr_str[]){MR_STR("a"), MR_STR("")}, 2);
    mr_gguf_put_ints(writer, "ints", (int32_t[]){1, -1}, 2);
    mr_gguf_put_floats(writer, "floats", (float[]){0.5F}, 1);
}

static void add_part(mr_buf *seed, uint32_t number, uint32_t n_parts) {
    static const char zeros[2 * 18] = {0};
    mr_gguf_writer *writer = mr_gguf_writer_create();
    if (number == 0) put_model(writer);
    mr_gguf_put_u32(writer, "split.no", number);
    mr_gguf_put_u32(writer, "split.count", n_parts);
    mr_gguf_put_u32(writer, "split.tensors.count", n_parts);
    mr_gguf_put_tensor(writer, number ? "output.weight" : "token_embd.weight", MR_TYPE_Q4_0, 32, 2);
    mr_error err;
    const char *path = fuzz_path("seed");
    if (number) mr_buf_add_text(seed, MARK);
    fuzz_check(mr_gguf_writer_start(writer, path, &err) &&
               mr_gguf_writer_write(writer, zeros, sizeof zeros, &err) &&
               mr_gguf_writer_finish(writer, &err) && mr_file_read(path, SIZE_MAX, seed, &err));
    mr_gguf_writer_destroy(writer);
}

void fuzz_seeds(void (*add)(mr_str input)) {
    for (uint32_t n_parts = 1; n_parts <= 2; n_parts++) {
        mr_buf seed = {0};
        for (uint32_t number = 0; number < n_parts; number++) add_part(&seed, number, n_parts);
        add(mr_buf_str(&seed));
        mr_buf_free(&seed);
    }
}
