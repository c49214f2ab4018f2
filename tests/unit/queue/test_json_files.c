#include "tests/unit/queue/job_files.h"

static const mr_recipe as_they_are = {0};

static void expect(const char *content, const char *expected) {
    expect_jobs(content, &as_they_are, expected);
}

static void line_ends_marks_and_spaces_change_nothing(void **state) {
    (void)state;
    const char *const files[] = {"{a}\n{b}\n",
                                 "{a}\n{b}",
                                 "{a}\r\n{b}\r\n",
                                 "{a}\r{b}\r",
                                 "{a},\n{b},\n",
                                 " {a} \n\t{b}\n",
                                 "\xEF\xBB\xBF{a}\n\xEF\xBB\xBF{b}\n\n \r\n"};
    for (size_t i = 0; i < MR_COUNT(files); i++) expect(files[i], "1:{a} 2:{b} ");
    expect("\n{a}\r\n\r\n{b}", "2:{a} 4:{b} ");
    expect("", "");
    expect("\xEF\xBB\xBF\r\n", "");
}

static void a_line_of_any_length_keeps_the_count_of_lines(void **state) {
    (void)state;
    /* Around the end of a block that is read, where a CR can part from its LF, and around the limits. */
    const int sizes[] = {65534, 65535, 65536, MR_MAX_JOB_BYTES + 1, MR_MAX_ROW_BYTES + 1};
    for (size_t i = 0; i < MR_COUNT(sizes); i++) {
        char *content = mr_sprintf("{%0*d}\r\n{b}\r\n", sizes[i] - 2, 0);
        char *expected =
            mr_sprintf(sizes[i] > MR_MAX_ROW_BYTES ? "1:{} !it is longer* 2:{b} " : "1:%d 2:{b} ", sizes[i]);
        expect(content, expected);
        free(content);
        free(expected);
    }
}

static void a_broken_first_line_is_only_a_line(void **state) {
    (void)state;
    expect("{`a`: 1,\n{b}\n", "1:{`a`: 1, 2:{b} ");
    expect("a,b\n{b}\n", "1:a,b 2:{b} ");
    expect("[1]\n{b}\n", "1:[1] 2:{b} ");
    expect("{a", "1:{a ");
}

static void arrays_and_indented_objects_are_read(void **state) {
    (void)state;
    expect("[{a},{`b`:[{`c`:`]}\\``}]}]", "1:{a} 1:{`b`:[{`c`:`]}\\``}]} ");
    expect("\xEF\xBB\xBF[\r\n {a},\r\n {b},\r\n]\r\n[{c}]", "2:{a} 3:{b} 5:{c} ");
    expect("{\n  `a`: 1\n}\n{\n  `b`: 2\n}\n", "1:{\n  `a`: 1\n} 4:{\n  `b`: 2\n} ");
    expect("[]", "");
}

static void a_broken_item_of_an_array_costs_only_itself(void **state) {
    (void)state;
    expect("[\n {\n  `a`: `b,\n  `m`: [\n   {x}\n  ]\n },\n {c}\n]", "2:{} !*string is not closed* 8:{c} ");
    expect("[{`a`: 1,\n {b},\n {`c`: [},\n {d}]", "1:{} !*a } is missing* 2:{b} 3:{} !*do not match* 4:{d} ");
    expect("[ {\n  `a` : `\n}, {\n  b\n} ]", "1:{} !* 3:{\n  b\n} ");
    expect("[7, `a,b`, {c}]", "1:{} !it is not a JSON object* 1:{} !it is not a JSON object* 1:{c} ");
}

static void an_array_that_was_cut_off_says_so(void **state) {
    (void)state;
    expect("[{a},\n{`b`: ", "1:{a} 2:{} !the file ends inside this item: it was cut off ");
    expect("[{a},\n", "1:{a} 2:{} !the file ends before its array closes: it was cut off ");
}

static void a_kind_that_is_not_read_is_named(void **state) {
    (void)state;
    expect_bytes(MR_STR("\xFF\xFE{\0}\0\n\0"), &as_they_are, "refused: * is UTF-16*");
    expect_bytes(MR_STR("{\0}\0\n\0{\0}\0"), &as_they_are, "refused: * is UTF-16*");
    expect_bytes(MR_STR("\0i\0d\0\n\0a"), &as_they_are, "refused: * is UTF-16*");
    expect("\x1F\x8B\x08", "refused: * is compressed*");
    expect("PK\x03\x04", "refused: * is an Excel workbook*");
    expect("PAR1\x15\x04", "refused: * is Parquet*");
    expect("Obj\x01\x04", "refused: * is cut off*");
}

static void a_job_keeps_its_own_fields_over_the_defaults(void **state) {
    (void)state;
    mr_error err;
    mr_recipe recipe = {.defaults = mr_members_split(MR_STR("{\"max_tokens\":7,\"choices\":[\"a\"]}"), &err)};
    expect_jobs("{`max_tokens`: null, `metadata`: {`n`: 1.50}}", &recipe,
                "1:{`max_tokens`:7,`metadata`:{`n`: 1.50},`choices`:[`a`]} ");
    expect_jobs("{`max_completion_tokens`: 1, `response_format`: {}}", &recipe,
                "1:{`max_completion_tokens`:1,`response_format`:{}} ");
    expect_jobs("{`a`: 1, `a`: 2}", &recipe, "1:{`a`: 1, `a`: 2} ");
    json_decref(recipe.defaults);
    expect_jobs("{`Key`: 7}\n{}", &(mr_recipe){.id_column = "key"},
                "1:{`id`:7} 2:{} !--id-column: there is no*");
}

static void half_a_line_in_a_pipe_is_kept_for_later(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "{a}\n{b", 6), 6);
    char *path = mr_sprintf("/proc/self/fd/%d", ends[0]);
    mr_error err;
    const mr_file_job *job = NULL;
    mr_job_file *file = mr_job_file_open(path, &as_they_are, &err);
    assert_int_equal(mr_job_file_next(file, 0, &job, &err), MR_READ_OK);
    assert_int_equal(mr_job_file_estimate(file, 1), 0);
    assert_int_equal(mr_job_file_next(file, 0, &job, &err), MR_READ_NOT_YET);
    assert_int_equal(write(ends[1], "c}", 2), 2);
    close(ends[1]);
    assert_int_equal(mr_job_file_next(file, 0, &job, &err), MR_READ_OK);
    assert_true(mr_str_is(job->text, "{bc}"));
    assert_int_equal(mr_job_file_next(file, 0, &job, &err), MR_READ_END);
    mr_job_file_close(file);
    close(ends[0]);
    free(path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(line_ends_marks_and_spaces_change_nothing),
        cmocka_unit_test(a_line_of_any_length_keeps_the_count_of_lines),
        cmocka_unit_test(a_broken_first_line_is_only_a_line),
        cmocka_unit_test(arrays_and_indented_objects_are_read),
        cmocka_unit_test(a_broken_item_of_an_array_costs_only_itself),
        cmocka_unit_test(an_array_that_was_cut_off_says_so),
        cmocka_unit_test(a_kind_that_is_not_read_is_named),
        cmocka_unit_test(a_job_keeps_its_own_fields_over_the_defaults),
        cmocka_unit_test(half_a_line_in_a_pipe_is_kept_for_later),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
