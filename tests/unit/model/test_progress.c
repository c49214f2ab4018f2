#include "base/progress.h"
#include "tests/test.h"

static void assert_reads(const mr_progress *progress, int64_t elapsed_ms, const char *expected) {
    mr_buf text = {0};
    mr_progress_describe(progress, elapsed_ms, &text);
    assert_string_equal(text.data, expected);
    mr_buf_free(&text);
}

static void rows_get_a_time_left_once_the_total_is_known(void **state) {
    (void)state;
    mr_progress *progress = mr_progress_create("jobs", MR_PROGRESS_ROWS, 0, 0);
    assert_reads(progress, 0, "0 rows, 0.0 rows/s");
    mr_progress_update(progress, 250);
    assert_reads(progress, 20000, "250 rows, 12.5 rows/s");
    mr_progress_set_total(progress, 1000);
    mr_progress_set_suffix(progress, "%d failed", 3);
    assert_reads(progress, 20000, "25% 250/1000 rows, 12.5 rows/s, 1m00s left, 3 failed");
    mr_progress_destroy(progress);
}

static void the_rate_leaves_out_what_earlier_runs_did(void **state) {
    (void)state;
    mr_progress *progress = mr_progress_create("model", MR_PROGRESS_BYTES, 4000000000, 9000000000);
    assert_reads(progress, 1000, "44% 4.0 GB/9.0 GB, 0 B/s");
    mr_progress_update(progress, 4010000000);
    assert_reads(progress, 10000, "44% 4.0 GB/9.0 GB, 1.0 MB/s, 1h23m left");
    mr_progress_destroy(progress);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_get_a_time_left_once_the_total_is_known),
        cmocka_unit_test(the_rate_leaves_out_what_earlier_runs_did),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
