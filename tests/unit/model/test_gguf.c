#include "base/alloc.h"
#include "engine/model/gguf.h"
#include "engine/model/gguf_writer.h"
#include "tests/unit/model/scratch.h"

enum { NORM_BYTES = 3 * 4, MATRIX_BYTES = 2 * 8 * 34, DATA_BYTES = NORM_BYTES + MATRIX_BYTES };

static mr_error err;

static uint8_t data_byte(size_t index) {
    return (uint8_t)(index * 7 + 1);
}

static mr_gguf_writer *describe_sample(void) {
    mr_gguf_writer *writer = mr_gguf_writer_create();
    mr_gguf_put_u32(writer, "count", 4000000000U);
    mr_gguf_put_f32(writer, "share", 0.25F);
    mr_gguf_put_bool(writer, "on", true);
    mr_gguf_put_string(writer, "text", MR_STR("a\0b"));
    mr_gguf_put_strings(writer, "words", (mr_str[]){MR_STR("one"), MR_STR(""), MR_STR("três")}, 3);
    mr_gguf_put_ints(writer, "numbers", (int32_t[]){INT32_MIN, -1, INT32_MAX}, 3);
    mr_gguf_put_floats(writer, "scores", (float[]){-0.5F, 3}, 2);
    mr_gguf_put_ints(writer, "none", NULL, 0);
    mr_gguf_put_tensor(writer, "vector", MR_TYPE_F32, 3, 1);
    mr_gguf_put_tensor(writer, "matrix", MR_TYPE_Q8_0, 64, 8);
    return writer;
}

/* Writes in pieces that straddle the tensors, destroys the writer, and returns the file's bytes. */
static mr_buf finish_sample(mr_gguf_writer *writer) {
    uint8_t data[DATA_BYTES];
    for (size_t i = 0; i < sizeof data; i++) data[i] = data_byte(i);
    assert_true(mr_gguf_writer_start(writer, "sample.gguf", &err));
    for (size_t at = 0; at < sizeof data; at += 50) {
        assert_true(mr_gguf_writer_write(writer, data + at, MR_MIN(50, sizeof data - at), &err));
    }
    assert_true(mr_gguf_writer_finish(writer, &err));
    mr_gguf_writer_destroy(writer);
    mr_buf file = {0};
    assert_true(mr_file_read("sample.gguf", 1 << 20, &file, &err));
    return file;
}

static mr_gguf *open_sample(void) {
    mr_buf file = finish_sample(describe_sample());
    mr_buf_free(&file);
    mr_gguf *gguf = mr_gguf_open("sample.gguf", &err);
    assert_non_null(gguf);
    return gguf;
}

static void assert_refused(mr_str content, const char *cause) {
    put_file("bad.gguf", content);
    assert_null(mr_gguf_open("bad.gguf", &err));
    assert_int_equal(err.status, MR_BAD_INPUT);
    assert_contains(err.message, "bad.gguf");
    assert_contains(err.message, cause);
}

/* Overwrites `size` bytes that lie `gap` bytes after `name` in the sample. */
static void assert_patch_refused(const char *name, size_t gap, uint64_t value, size_t size,
                                 const char *cause) {
    mr_buf file = finish_sample(describe_sample());
    char *at = memmem(file.data, file.size, name, strlen(name));
    assert_non_null(at);
    memcpy(at + strlen(name) + gap, &value, size);
    assert_refused(mr_buf_str(&file), cause);
    mr_buf_free(&file);
}

static void keys_come_back_as_they_were_written(void **state) {
    (void)state;
    mr_gguf *gguf = open_sample();
    int64_t count = 0;
    double share = 0;
    bool on = false;
    mr_str text = {0}, *words = NULL;
    int32_t *numbers = NULL;
    size_t n_words = 0, n_numbers = 0;
    assert_true(mr_gguf_int(gguf, "count", &count, &err) && count == 4000000000);
    assert_true(mr_gguf_float(gguf, "share", &share, &err) && share == 0.25);
    assert_true(mr_gguf_float(gguf, "count", &share, &err) && share == 4e9);
    assert_true(mr_gguf_bool(gguf, "on", &on, &err) && on);
    assert_true(mr_gguf_string(gguf, "text", &text, &err) && mr_str_equal(text, MR_STR("a\0b")));
    assert_true(mr_gguf_strings(gguf, "words", &words, &n_words, &err) && n_words == 3 &&
                mr_str_is(words[0], "one") && mr_str_is(words[1], "") && mr_str_is(words[2], "três"));
    assert_true(mr_gguf_ints(gguf, "numbers", &numbers, &n_numbers, &err) && n_numbers == 3 &&
                numbers[0] == INT32_MIN && numbers[1] == -1 && numbers[2] == INT32_MAX);
    free(words);
    free(numbers);
    float *scores = NULL;
    assert_false(mr_gguf_floats(gguf, "numbers", &scores, &n_numbers, &err));
    assert_true(mr_gguf_floats(gguf, "scores", &scores, &n_numbers, &err) && n_numbers == 2 &&
                scores[0] == -0.5F && scores[1] == 3);
    assert_true(mr_gguf_ints(gguf, "none", &numbers, &n_numbers, &err) && n_numbers == 0);
    free(scores);
    free(numbers);
    mr_gguf_close(gguf);
}

static void an_absent_key_keeps_the_default_and_another_kind_fails(void **state) {
    (void)state;
    mr_gguf *gguf = open_sample();
    int64_t value = 7;
    assert_false(mr_gguf_has(gguf, "absent"));
    assert_true(mr_gguf_int(gguf, "absent", &value, &err));
    assert_false(mr_gguf_int(gguf, "share", &value, &err));
    assert_contains(err.message, "share has type float, but must be an integer");
    assert_false(mr_gguf_int(gguf, "numbers", &value, &err));
    assert_int_equal(value, 7);
    mr_gguf_close(gguf);
}

static void tensors_come_back_aligned_and_cannot_be_read_past(void **state) {
    (void)state;
    mr_gguf *gguf = open_sample();
    const mr_gguf_tensor *matrix = mr_gguf_tensor_find(gguf, "matrix");
    assert_int_equal(mr_gguf_tensor_count(gguf), 2);
    assert_ptr_equal(matrix, mr_gguf_tensor_at(gguf, 1));
    assert_null(mr_gguf_tensor_find(gguf, "absent"));
    assert_true(matrix->type == MR_TYPE_Q8_0 && matrix->columns == 64 && matrix->rows == 8);
    assert_true(matrix->bytes == MATRIX_BYTES && matrix->offset % 32 == 0);

    uint8_t bytes[MATRIX_BYTES];
    assert_true(mr_gguf_read(gguf, matrix, 5, MATRIX_BYTES - 5, bytes, &err));
    for (size_t i = 0; i < MATRIX_BYTES - 5; i++) assert_int_equal(bytes[i], data_byte(NORM_BYTES + 5 + i));
    assert_false(mr_gguf_read(gguf, mr_gguf_tensor_at(gguf, 0), 1, NORM_BYTES, bytes, &err));
    assert_false(mr_gguf_read(gguf, matrix, UINT64_MAX, 2, bytes, &err));

    assert_int_equal(truncate("sample.gguf", (off_t)matrix->offset + 1), 0);
    assert_false(mr_gguf_read(gguf, matrix, 0, 2, bytes, &err));
    assert_contains(err.message, "cut short");
    mr_gguf_close(gguf);
}

static void every_truncation_is_called_cut_off(void **state) {
    (void)state;
    mr_buf file = finish_sample(describe_sample());
    for (size_t size = 1; size < file.size; size++) assert_refused((mr_str){file.data, size}, "cut off");
    mr_buf_free(&file);
}

static void read_everything(const mr_gguf *gguf) {
    static const char *const keys[] = {"count", "share", "on", "text", "words", "numbers"};
    for (size_t i = 0; i < MR_COUNT(keys); i++) {
        double number = 0;
        mr_str text = {0}, *words = NULL;
        int32_t *numbers = NULL;
        size_t n_words = 0, n_numbers = 0;
        (void)mr_gguf_float(gguf, keys[i], &number, &err);
        (void)mr_gguf_string(gguf, keys[i], &text, &err);
        (void)mr_gguf_strings(gguf, keys[i], &words, &n_words, &err);
        (void)mr_gguf_ints(gguf, keys[i], &numbers, &n_numbers, &err);
        for (size_t w = 0; w <= n_words; w++) {
            mr_str copy = mr_str_copy(w < n_words ? words[w] : text); /* for the sanitizer to watch */
            mr_str_free(&copy);
        }
        free(words);
        free(numbers);
    }
    for (size_t i = 0; i < mr_gguf_tensor_count(gguf); i++) {
        const mr_gguf_tensor *tensor = mr_gguf_tensor_at(gguf, i);
        uint8_t bytes[2 * DATA_BYTES];
        assert_in_range(tensor->bytes, 1, sizeof bytes);
        assert_true(mr_gguf_read(gguf, tensor, 0, tensor->bytes, bytes, &err));
    }
}

static void a_corrupt_header_is_refused_or_safe_to_read(void **state) {
    (void)state;
    static const uint8_t telling[] = {0, 1, 8, 9, 0x7F, 0x80, 0xFF};
    mr_buf file = finish_sample(describe_sample());
    test_rng rng = {1};
    int n_opened = 0, n_trials = 5000, header_bytes = (int)file.size - MATRIX_BYTES - 32;
    for (int trial = 0; trial < n_trials; trial++) {
        mr_str copy = mr_str_copy(mr_buf_str(&file));
        for (int n = test_int(&rng, 1, 3); n > 0; n--) {
            int byte = trial % 2 ? test_int(&rng, 0, 255) : telling[test_int(&rng, 0, sizeof telling - 1)];
            ((char *)copy.data)[test_int(&rng, 0, header_bytes - 1)] = (char)byte;
        }
        put_file("bad.gguf", copy);
        mr_gguf *gguf = mr_gguf_open("bad.gguf", &err);
        if (gguf) read_everything(gguf);
        assert_true(gguf || err.status == MR_BAD_INPUT);
        n_opened += gguf != NULL;
        mr_gguf_close(gguf);
        mr_str_free(&copy);
    }
    assert_in_range(n_opened, 1, n_trials / 2);
    mr_buf_free(&file);
}

static void each_fault_of_a_header_is_named(void **state) {
    (void)state;
    assert_patch_refused("GGUF", 0, 1, 4, "version 1");
    assert_patch_refused("GGUF", 0, 3 << 24, 4, "big-endian");
    assert_patch_refused("GGUF", 4, UINT64_MAX, 8, "claims");
    assert_patch_refused("words", 4, 9, 4, "array of arrays");
    assert_patch_refused("numbers", 8, (uint64_t)1 << 62, 8, "past the limit");
    assert_patch_refused("share", 0, 13, 4, "unknown value type 13");
    assert_patch_refused("matrix", 0, 5, 4, "5 dimensions");
    assert_patch_refused("matrix", 4, 65, 8, "Q8_0 blocks hold 32");
    assert_patch_refused("matrix", 12, (uint64_t)1 << 62, 8, "has a dimension of");
    assert_patch_refused("matrix", 20, 23, 4, "type 23 (IQ4_XS)");
    assert_patch_refused("matrix", 20, 999, 4, "type 999 (unknown)");
    assert_patch_refused("matrix", 24, 0, 8, "overlap");
    assert_patch_refused("matrix", 24, 33, 8, "has the offset 33");
    assert_patch_refused("matrix", 24, UINT64_MAX - 31, 8, "has the offset");
}

static void assert_key_refused(const char *key, uint32_t value, const char *cause) {
    mr_gguf_writer *writer = describe_sample();
    mr_gguf_put_u32(writer, key, value);
    mr_buf file = finish_sample(writer);
    assert_refused(mr_buf_str(&file), cause);
    mr_buf_free(&file);
}

static void repeated_names_and_odd_alignments_are_refused(void **state) {
    (void)state;
    assert_key_refused("count", 1, "two keys named count");
    assert_key_refused("general.alignment", 0, "power of two");
    assert_key_refused("general.alignment", 24, "power of two");

    mr_buf file = finish_sample(describe_sample());
    const mr_str name = MR_STR("matrix");
    memcpy(memmem(file.data, file.size, "vector", name.size), name.data, name.size);
    assert_refused(mr_buf_str(&file), "two tensors named matrix");
    mr_buf_free(&file);
}

static void other_kinds_of_file_are_called_what_they_are(void **state) {
    (void)state;
    assert_refused(MR_STR(""), "empty");
    assert_refused(MR_STR("<!DOCTYPE html><title>Sign in</title>"), "HTML");
    assert_refused(MR_STR("\xEF\xBB\xBF\r\n  <HTML>"), "HTML");
    assert_refused((mr_str){(char[100]){0}, 100}, "all zeros");
    assert_refused(MR_STR("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
    assert_refused(MR_STR("\x10\0\0\0\0\0\0\0{\"a\": {}}       "), "safetensors");
    assert_refused(MR_STR("PK\x03\x04 and so on"), "PyTorch");
    assert_refused(MR_STR("```json\n{\"a\": 1}"), "does not start with");
    assert_refused(MR_STR("hello"), "does not start with");
    assert_null(mr_gguf_open(".", &err));
    assert_contains(err.message, "directory");
}

static void an_unfinished_file_leaves_nothing_behind(void **state) {
    (void)state;
    assert_true(mr_file_make_folders("empty", &err));
    mr_gguf_writer *writer = describe_sample();
    assert_true(mr_gguf_writer_start(writer, "empty/model.gguf", &err));
    assert_true(mr_gguf_writer_write(writer, (char[NORM_BYTES]){0}, NORM_BYTES, &err));
    assert_false(mr_gguf_writer_finish(writer, &err));
    assert_false(mr_gguf_writer_write(writer, (char[DATA_BYTES]){0}, DATA_BYTES, &err));
    mr_gguf_writer_destroy(writer);
    assert_int_equal(count_entries("empty"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_come_back_as_they_were_written),
        cmocka_unit_test(an_absent_key_keeps_the_default_and_another_kind_fails),
        cmocka_unit_test(tensors_come_back_aligned_and_cannot_be_read_past),
        cmocka_unit_test(every_truncation_is_called_cut_off),
        cmocka_unit_test(a_corrupt_header_is_refused_or_safe_to_read),
        cmocka_unit_test(each_fault_of_a_header_is_named),
        cmocka_unit_test(repeated_names_and_odd_alignments_are_refused),
        cmocka_unit_test(other_kinds_of_file_are_called_what_they_are),
        cmocka_unit_test(an_unfinished_file_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
