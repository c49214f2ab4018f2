#include "worker/client/lines.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "tests/unit/queue/memory_file.h"

/* "number:text " for each line, or the error. A long line shows its size in place of its text. */
static void expect(mr_str content, const char *expected) {
    memory_file file = memory_file_of(content);
    mr_error err;
    mr_buf seen = {0};
    mr_lines *lines = mr_lines_open(file.path, &err);
    int64_t count = 0;
    for (mr_line line; lines && mr_lines_next(lines, -1, &line, &err) == MR_LINES_LINE; count++) {
        assert_int_equal(line.text.size, MR_MIN(line.size, MR_MAX_JOB_BYTES));
        mr_buf_printf(&seen, "%" PRId64 ":", line.number);
        if (line.size > 100) mr_buf_printf(&seen, "%" PRId64 " ", line.size);
        if (line.size <= 100) mr_buf_printf(&seen, "%.*s ", (int)line.text.size, line.text.data);
    }
    if (lines) {
        assert_string_equal(mr_buf_str(&seen).data, expected);
        assert_int_equal(mr_lines_count(lines), count);
    } else {
        assert_contains(err.message, expected);
    }
    mr_lines_close(lines);
    mr_buf_free(&seen);
    close(file.fd);
}

static void line_ends_marks_and_spaces_change_nothing(void **state) {
    (void)state;
    const char *const files[] = {"{a}\n{b}\n", "{a}\n{b}",       "{a}\r\n{b}\r\n",
                                 "{a}\r{b}\r", " {a} \n\t{b}\n", "\xEF\xBB\xBF{a}\n\xEF\xBB\xBF{b}\n\n \r\n"};
    for (size_t i = 0; i < MR_COUNT(files); i++) expect(mr_str_of(files[i]), "1:{a} 2:{b} ");
    expect(MR_STR("\n{a}\r\n\r\n{b}"), "2:{a} 4:{b} ");
    expect(MR_STR(""), "");
    expect(MR_STR("\xEF\xBB\xBF\r\n"), "");
}

static void a_line_of_any_length_keeps_the_count_of_lines(void **state) {
    (void)state;
    /* Around the end of a block that is read, where a CR can part from its LF, and around the limit. */
    const int sizes[] = {65534, 65535, 65536, MR_MAX_JOB_BYTES, MR_MAX_JOB_BYTES + 1, 3 * MR_MAX_JOB_BYTES};
    for (size_t i = 0; i < MR_COUNT(sizes); i++) {
        char *content = mr_sprintf("{%0*d}\r\n{b}\r\n", sizes[i] - 2, 0);
        char *expected = mr_sprintf("1:%d 2:{b} ", sizes[i]);
        expect(mr_str_of(content), expected);
        free(content);
        free(expected);
    }
}

static void a_broken_first_line_is_only_a_line(void **state) {
    (void)state;
    expect(MR_STR("{\"a\": 1,\n{b}\n"), "1:{\"a\": 1, 2:{b} ");
    expect(MR_STR("a,b\n{b}\n"), "1:a,b 2:{b} ");
    expect(MR_STR("[1]\n{b}\n"), "1:[1] 2:{b} ");
    expect(MR_STR("{a"), "1:{a ");
}

static void another_kind_of_file_is_named(void **state) {
    (void)state;
    expect(MR_STR("\xFF\xFE{\0}\0\n\0"), "is UTF-16");
    expect(MR_STR("{\0}\0\n\0{\0}\0"), "is UTF-16");
    expect(MR_STR("\0{\0}\0\n\0{\0}"), "is UTF-16");
    expect(MR_STR("[{a},{b}]"), "is a JSON array");
    expect(MR_STR("[\n{a}\n]\n"), "is a JSON array");
    expect(MR_STR("[{a},\n{b}]"), "is a JSON array");
    expect(MR_STR("{\n  \"prompt\": \"a\"\n}\n"), "spread over several lines");
    expect(MR_STR("{\"messages\": [\n{a}\n]}\n"), "spread over several lines");
    expect(MR_STR("id,prompt\n1,a\n"), "looks like CSV");
    expect(MR_STR("prompt\nhello\n"), "is not JSON Lines");
    expect(MR_STR("\x1F\x8B\x08\0"), "is compressed");
}

static void half_a_line_in_a_pipe_is_kept_for_later(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "{a}\n{b", 6), 6);
    char *path = mr_sprintf("/proc/self/fd/%d", ends[0]);
    mr_error err;
    mr_line line;
    mr_lines *lines = mr_lines_open(path, &err);
    assert_int_equal(mr_lines_count(lines), 0);
    assert_int_equal(mr_lines_next(lines, 0, &line, &err), MR_LINES_LINE);
    assert_int_equal(mr_lines_next(lines, 0, &line, &err), MR_LINES_NOT_YET);
    assert_int_equal(write(ends[1], "c}", 2), 2);
    close(ends[1]);
    assert_int_equal(mr_lines_next(lines, 0, &line, &err), MR_LINES_LINE);
    assert_true(mr_str_is(line.text, "{bc}"));
    assert_int_equal(mr_lines_next(lines, 0, &line, &err), MR_LINES_END);
    mr_lines_close(lines);
    close(ends[0]);
    free(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(line_ends_marks_and_spaces_change_nothing),
        cmocka_unit_test(a_line_of_any_length_keeps_the_count_of_lines),
        cmocka_unit_test(a_broken_first_line_is_only_a_line),
        cmocka_unit_test(another_kind_of_file_is_named),
        cmocka_unit_test(half_a_line_in_a_pipe_is_kept_for_later),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
