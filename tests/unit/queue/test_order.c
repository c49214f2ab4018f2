#include "worker/client/order.h"

#include "base/alloc.h"
#include "base/file.h"
#include "tests/unit/queue/memory_file.h"

/* Adds the rows, each as its number padded to `width`, and checks the file against `expected`. */
static void expect(bool in_order, int width, const int *rows, size_t count, const int *expected,
                   size_t n_expected) {
    memory_file file = memory_file_of(MR_STR("what the file held before, which is longer than some outputs"));
    mr_error err;
    mr_output *output = mr_output_open(file.path, -1, &err);
    mr_order *order = mr_order_create(output, in_order);
    mr_buf text = {0}, written = {0};
    size_t n_new = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_new = false;
        mr_buf_printf(&text, "%*d", width, rows[i]);
        assert_true(mr_order_add(order, rows[i], mr_buf_str(&text), &is_new, &err));
        mr_buf_truncate(&text, 0);
        n_new += is_new;
    }
    assert_true(mr_order_finish(order, &err) && mr_output_finish(output, &err));
    assert_int_equal(n_new, n_expected);

    for (size_t i = 0; i < n_expected; i++) mr_buf_printf(&text, "%*d\n", width, expected[i]);
    assert_true(mr_file_read(file.path, (size_t)1 << 30, &written, &err));
    assert_true(mr_str_equal(mr_buf_str(&written), mr_buf_str(&text)));
    mr_buf_free(&text);
    mr_buf_free(&written);
    mr_order_destroy(order);
    mr_output_close(output);
    close(file.fd);
}

static void each_row_is_written_once_even_with_some_missing(void **state) {
    (void)state;
    const int rows[] = {2, 0, 2, 7, 0, 1, 5, 2, 7};
    expect(true, 1, rows, MR_COUNT(rows), (int[]){0, 1, 2, 5, 7}, 5);
    expect(false, 1, rows, MR_COUNT(rows), (int[]){2, 0, 7, 1, 5}, 5);
    expect(true, 1, NULL, 0, NULL, 0);
}

/* Large enough that disk space is given back while rows are waiting. */
static void shuffled_rows_come_out_in_order(void **state) {
    (void)state;
    enum { COUNT = 3000 };
    static int rows[COUNT], sorted[COUNT];
    const int reaches[] = {3, 200, COUNT};
    test_rng rng = {1};
    for (size_t r = 0; r < MR_COUNT(reaches); r++) {
        for (int i = 0; i < COUNT; i++) {
            int other = test_int(&rng, MR_MAX(i - reaches[r], 0), i);
            rows[i] = rows[other];
            rows[other] = sorted[i] = i;
        }
        expect(true, r == 1 ? 20000 : 10, rows, COUNT, sorted, COUNT);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_is_written_once_even_with_some_missing),
        cmocka_unit_test(shuffled_rows_come_out_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
