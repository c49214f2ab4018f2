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
        mr_row_fate fate = MR_ROW_DROPPED;
        mr_buf_printf(&text, "%*d", width, rows[i]);
        assert_true(
            mr_order_add(order, &(mr_row){.number = rows[i], .line = mr_buf_str(&text)}, &fate, &err));
        mr_buf_truncate(&text, 0);
        n_new += fate == MR_ROW_NEW;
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

/* Each row fails up to three times, and the last attempt may succeed. They all come in any order. */
static void check_attempts(bool in_order, uint64_t seed) {
    enum { ROWS = 9, ATTEMPTS = 3 };
    test_rng rng = {seed << 32};
    mr_row rows[ROWS * ATTEMPTS];
    char lines[ROWS][ATTEMPTS][2], expected[ROWS];
    int count = 0, n_new = 0;
    for (int number = 0; number < ROWS; number++) {
        for (int attempt = 0, last = test_int(&rng, 0, ATTEMPTS - 1); attempt <= last; attempt++) {
            char *line = lines[number][attempt];
            line[0] = (char)('0' + number);
            line[1] = expected[number] = (char)('a' + attempt);
            int other = test_int(&rng, 0, count);
            if (other < count) rows[count] = rows[other];
            rows[other] = (mr_row){number, {line, 2}, attempt < last || test_int(&rng, 0, 3) == 0, attempt};
            count++;
        }
    }
    memory_file file = memory_file_of(MR_STR(""));
    mr_error err;
    mr_buf written = {0};
    mr_output *output = mr_output_open(file.path, -1, &err);
    mr_order *order = mr_order_create(output, in_order);
    for (int i = 0; i < count; i++) {
        mr_row_fate fate = MR_ROW_DROPPED;
        assert_true(mr_order_add(order, &rows[i], &fate, &err));
        n_new += fate == MR_ROW_NEW;
        assert_int_equal(mr_order_first_missing(order) == ROWS, n_new == ROWS);
    }
    assert_true(mr_order_finish(order, &err) && mr_output_finish(output, &err));
    assert_true(mr_file_read(file.path, 1000, &written, &err));
    assert_int_equal(written.size, 3 * ROWS);
    for (int number = 0; number < ROWS; number++) {
        const char *line = strchr(written.data, '0' + number);
        assert_true(line && line[1] == expected[number]);
        if (in_order) assert_int_equal(line - written.data, 3 * number);
    }
    mr_buf_free(&written);
    mr_order_destroy(order);
    mr_output_close(output);
    close(file.fd);
}

static void a_row_that_was_tried_again_is_written_once_as_it_ended(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) check_attempts(seed % 2, seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_is_written_once_even_with_some_missing),
        cmocka_unit_test(shuffled_rows_come_out_in_order),
        cmocka_unit_test(a_row_that_was_tried_again_is_written_once_as_it_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
