#include "worker/client/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "tests/test.h"

#define VERSION_1                                                                                            \
    "millrace-resume 1 model\n"                                                                              \
    "24768144d8bea39b fed 6 abc 1\n"                                                                         \
    "819c70f9be2d5ee9 result 2 0 {2}\n"                                                                      \
    "533ec64db5934f4e result 0 0 {0}\n"                                                                      \
    "7ccbc0acbd1ad411 result 5 1 {5}\n"                                                                      \
    "87639dd99ad564d6 result 3 0 {3}\n"                                                                      \
    "8c406ab2ef54b0db result 1 0 {1}\n"                                                                      \
    "16d7d2ca64209db6 result 4 0 {4}\n"

typedef struct {
    char folder[32], *path, *journal_path;
    mr_output *output;
} place;

static int set_up(void **state) {
    place *p = *state = mr_alloc(1, sizeof *p);
    *p = (place){.folder = "/tmp/millrace-test-XXXXXX"};
    assert_non_null(mkdtemp(p->folder));
    p->path = mr_sprintf("%s/out", p->folder);
    p->journal_path = mr_sprintf("%s/.out.resume", p->folder);
    mr_error err;
    assert_true(mr_file_write(p->path, MR_STR("results\n"), &err));
    p->output = mr_output_open(p->path, -1, &err);
    return 0;
}

static int tear_down(void **state) {
    place *p = *state;
    mr_output_close(p->output);
    unlink(p->path);
    unlink(p->journal_path);
    rmdir(p->folder);
    free(p->path);
    free(p->journal_path);
    free(p);
    return 0;
}

static mr_journal *open_with(const place *p, mr_str content, mr_error *err) {
    unlink(p->journal_path);
    int fd = creat(p->journal_path, 0600); /* mr_file_write would wait for the disk */
    assert_true(mr_file_write_all(fd, p->journal_path, content.data, content.size, err));
    close(fd);
    return mr_journal_open(p->output, false, err);
}

static const int64_t order[] = {2, 0, 5, 3, 1, 4};

/* Adds the rows of `order` that it lacks, and closes it. */
static void complete(mr_journal *journal) {
    mr_error err;
    assert_true(mr_journal_begin(journal, "model", &err));
    mr_journal_add_mark(journal, (mr_feed_mark){MR_COUNT(order), 0xABC, true});
    for (size_t i = 0; i < MR_COUNT(order); i++) {
        if (mr_journal_has_row(journal, order[i])) continue;
        char line[] = {'{', (char)('0' + order[i]), '}'};
        mr_journal_add_result(journal, &(mr_journal_result){order[i], order[i] == 5, {line, sizeof line}});
    }
    assert_true(mr_journal_flush(journal, &err));
    mr_journal_close(journal);
}

static bool collect(void *context, const mr_journal_result *result, mr_error *err) {
    (void)err;
    assert_int_equal(result->line.data[1] - '0', result->row);
    mr_buf_add_str(context, result->line);
    return true;
}

static void version_1_is_written_byte_for_byte(void **state) {
    const place *p = *state;
    mr_error err;
    mr_buf written = {0};
    complete(mr_journal_open(p->output, false, &err));
    assert_true(mr_file_read(p->journal_path, 1000, &written, &err));
    assert_string_equal(written.data, VERSION_1);
    mr_buf_free(&written);
    assert_null(open_with(p, MR_STR("millrace-resume 2 model\n"), &err));
    assert_contains(err.message, "newer release");
}

/* Damage is a cut, as a kill leaves, or zeros, as a power cut can. */
static void damaged_at_any_byte_it_keeps_each_result_before_and_ends_with_each_once(void **state) {
    const place *p = *state;
    const mr_str whole = MR_STR(VERSION_1);
    for (size_t trial = 0; trial < 2 * whole.size; trial++) {
        size_t at = trial / 2, n_lines = 0;
        char damaged[sizeof VERSION_1] = VERSION_1;
        damaged[at] = '\0';
        for (size_t i = 0; i < at; i++) n_lines += damaged[i] == '\n';
        if (n_lines == 0 && trial % 2) continue; /* a header that was changed is another's */
        mr_error err;
        mr_journal *journal = open_with(p, (mr_str){damaged, trial % 2 ? whole.size : at}, &err);
        for (size_t i = 0; i < MR_COUNT(order); i++)
            assert_int_equal(mr_journal_has_row(journal, order[i]), i + 2 < n_lines);
        complete(journal);

        mr_buf replayed = {0};
        journal = mr_journal_open(p->output, false, &err);
        assert_true(mr_journal_replay(journal, collect, &replayed, &err));
        assert_string_equal(replayed.data, "{2}{0}{5}{3}{1}{4}");
        assert_int_equal(mr_journal_get_past(journal)->n_failed, 1);
        mr_buf_free(&replayed);
        mr_journal_close(journal);
    }
}

static bool is_done(const place *p, bool overwrites) {
    mr_error err;
    mr_journal *journal = mr_journal_open(p->output, overwrites, &err);
    mr_journal_past past = *mr_journal_get_past(journal);
    assert_int_equal(past.n_results, past.is_done ? MR_COUNT(order) : 0);
    mr_journal_close(journal);
    return past.is_done;
}

static void a_finished_output_stays_done_and_an_edited_one_is_not_replaced(void **state) {
    const place *p = *state;
    mr_error err;
    mr_journal *journal = open_with(p, MR_STR(VERSION_1), &err);
    assert_true(mr_journal_begin(journal, "model", &err) && mr_journal_finish(journal, 1, &err));
    mr_journal_close(journal);
    assert_true(is_done(p, false));
    assert_false(is_done(p, true));
    assert_true(mr_file_write(p->path, MR_STR("Results\n"), &err));
    assert_null(mr_journal_open(p->output, false, &err));
    assert_contains(err.message, "has been changed since");
}

static void two_runs_cannot_write_one_output(void **state) {
    const place *p = *state;
    mr_error err;
    assert_null(mr_output_open(p->path, -1, &err));
    assert_contains(err.message, "another run is writing");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(version_1_is_written_byte_for_byte, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            damaged_at_any_byte_it_keeps_each_result_before_and_ends_with_each_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_finished_output_stays_done_and_an_edited_one_is_not_replaced,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(two_runs_cannot_write_one_output, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
