#include "base/alloc.h"
#include "engine/model/recode.h"
#include "tests/unit/model/scratch.h"

static mr_error err;

/* Writes a tensor whose source holds 0, 1, 2 and so on, and returns the values in the file. */
static float *recode(mr_recode_tensor tensor) {
    size_t count = (size_t)(tensor.rows * tensor.columns);
    float *values = mr_alloc(count + 1, sizeof *values);
    for (size_t i = 0; i < count; i++) values[i + 1] = (float)i;
    put_file("source", (mr_str){(const char *)values, (count + 1) * sizeof *values});
    uint64_t size = 0;
    tensor.name = tensor.source_name = "tensor";
    tensor.place = (mr_file_place){mr_file_open("source", &size, &err), "source", sizeof *values};

    mr_pool *pool = mr_pool_create(2, &err);
    mr_gguf_writer *writer = mr_gguf_writer_create();
    assert_true(
        mr_recode(&(mr_recode_job){&tensor, 1, {.quant = MR_QUANT_F32}, "test"}, writer, "out", pool, &err));
    mr_gguf_writer_destroy(writer);
    mr_pool_destroy(pool);
    close(tensor.place.fd);

    mr_gguf *gguf = mr_gguf_open("out", &err);
    assert_true(mr_gguf_read(gguf, mr_gguf_tensor_at(gguf, 0), 0, count * sizeof *values, values, &err));
    mr_gguf_close(gguf);
    return values;
}

static void a_tensor_of_several_chunks_is_transposed(void **state) {
    (void)state;
    enum { ROWS = 14001, COLUMNS = 300 };
    float *values = recode((mr_recode_tensor){.rows = ROWS, .columns = COLUMNS, .transpose = true});
    int n_wrong = 0;
    for (int row = 0; row < ROWS; row++) {
        for (int i = 0; i < COLUMNS; i++) n_wrong += values[row * COLUMNS + i] != (float)(i * ROWS + row);
    }
    assert_int_equal(n_wrong, 0);
    free(values);
}

static void a_vector_is_interleaved_by_head_and_added_to(void **state) {
    (void)state;
    static const float expected[] = {1, 3, 2, 4, 5, 7, 6, 8};
    float *values = recode((mr_recode_tensor){.rows = 1, .columns = 8, .head_size = 4, .add = 1});
    assert_memory_equal(values, expected, sizeof expected);
    free(values);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tensor_of_several_chunks_is_transposed),
        cmocka_unit_test(a_vector_is_interleaved_by_head_and_added_to),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
