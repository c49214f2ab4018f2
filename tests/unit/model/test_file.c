#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/unit/model/scratch.h"

static mr_error err;

static void assert_holds(const char *path, const char *content) {
    mr_buf text = {0};
    assert_true(mr_file_read(path, strlen(content), &text, &err));
    assert_true(mr_str_is(mr_buf_str(&text), content));
    mr_buf_free(&text);
}

static void a_file_past_the_limit_is_refused_even_if_endless(void **state) {
    (void)state;
    mr_buf text = {0};
    put_file("five", MR_STR("12345"));
    assert_holds("five", "12345");
    assert_false(mr_file_read("five", 4, &text, &err));
    assert_contains(err.message, "five is larger than the limit of 4 bytes");
    assert_false(mr_file_read("/dev/zero", 100000, &text, &err));
    assert_false(mr_file_read(".", 100, &text, &err));
    assert_contains(err.message, "Is a directory");
    mr_buf_free(&text);
}

static void opening_a_pipe_fails_at_once(void **state) {
    (void)state;
    uint64_t size = 0;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_int_equal(mr_file_open("pipe", &size, &err), -1);
    assert_contains(err.message, "pipe or device");
}

static void folders_are_made_unless_a_file_is_in_the_way(void **state) {
    (void)state;
    assert_true(mr_file_make_parent("a/b//c/file", &err));
    assert_true(mr_file_make_folders("a/b/c/", &err));
    put_file("a/b/c/file", MR_STR(""));
    assert_false(mr_file_make_folders("a/b/c/file/d", &err));
    assert_contains(err.message, "a/b/c/file: Not a directory");
}

static void the_old_content_stays_until_the_new_is_committed(void **state) {
    (void)state;
    assert_true(mr_file_make_folders("new", &err) && mr_file_write("new/file", MR_STR("old"), &err));
    for (int trial = 0; trial < 4; trial++) {
        bool commit = trial % 2;
        put_file("new/file", MR_STR("old"));
        mr_new_file *file = (trial < 2 ? mr_new_file_create : mr_new_file_create_named)("new/file", &err);
        assert_true(mr_new_file_reserve(file, 5, &err));
        assert_true(mr_new_file_write(file, "fresh", 5, &err));
        assert_holds("new/file", "old");
        if (commit) assert_true(mr_new_file_commit(file, &err));
        mr_new_file_destroy(file);
        assert_holds("new/file", commit ? "fresh" : "old");
        assert_int_equal(count_entries("new"), 1);
    }
}

static void a_new_file_replaces_no_pipe_or_link(void **state) {
    (void)state;
    put_file("target", MR_STR("old"));
    assert_true(mkfifo("fifo", 0600) == 0 && symlink("target", "link") == 0);
    assert_null(mr_new_file_create("fifo", &err));
    assert_null(mr_new_file_create("link", &err));
    assert_contains(err.message, "cannot write link: it is a link");
}

static void only_a_files_own_leftovers_are_removed(void **state) {
    (void)state;
    assert_true(mr_file_make_folders("left", &err));
    mr_new_file *own = mr_new_file_create_named("left/a", &err),
                *other = mr_new_file_create_named("left/ab", &err);
    put_file("left/a.notes.tmp", MR_STR(""));
    mr_new_file_remove_leftovers("left/a");
    assert_int_equal(count_entries("left"), 2);
    assert_false(mr_new_file_commit(own, &err));
    mr_new_file_destroy(own);
    mr_new_file_destroy(other);
}

static void a_signal_removes_a_named_temporary_file(void **state) {
    (void)state;
    assert_true(mr_file_make_folders("signal", &err));
    pid_t child = fork();
    if (child == 0) {
        mr_new_file_remove_on_signals();
        if (mr_new_file_create_named("signal/file", &err) && count_entries("signal") == 1)
            (void)raise(SIGTERM);
        _exit(1);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
    assert_int_equal(count_entries("signal"), 0);
}

static void a_name_that_cannot_be_used_fails_before_anything_is_written(void **state) {
    (void)state;
    char *long_name = mr_sprintf("%0250d", 1);
    assert_null(mr_new_file_create(long_name, &err));
    assert_contains(err.message, "too long");
    assert_null(mr_new_file_create("absent/file", &err));
    assert_null(mr_new_file_create("absent/", &err));
    assert_null(mr_new_file_create("", &err));
    free(long_name);
}

static void a_file_larger_than_the_disk_fails_at_once(void **state) {
    (void)state;
    mr_new_file *file = mr_new_file_create("huge", &err);
    assert_false(mr_new_file_reserve(file, 1000000000000000000, &err));
    assert_contains(err.message, "huge, which needs 1000000000000 MB");
    mr_new_file_destroy(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_past_the_limit_is_refused_even_if_endless),
        cmocka_unit_test(opening_a_pipe_fails_at_once),
        cmocka_unit_test(folders_are_made_unless_a_file_is_in_the_way),
        cmocka_unit_test(the_old_content_stays_until_the_new_is_committed),
        cmocka_unit_test(a_new_file_replaces_no_pipe_or_link),
        cmocka_unit_test(a_signal_removes_a_named_temporary_file),
        cmocka_unit_test(a_name_that_cannot_be_used_fails_before_anything_is_written),
        cmocka_unit_test(a_file_larger_than_the_disk_fails_at_once),
        cmocka_unit_test(only_a_files_own_leftovers_are_removed),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
