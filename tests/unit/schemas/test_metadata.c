#include "tests/unit/schemas/support.h"

static char *job_with_metadata(const char *metadata) {
    return mr_sprintf("{\"metadata\": %s, \"prompt\": \"p\", \"id\": \"a\"}", metadata);
}

/* From a JSON job, through a job of each format, to a result of each format. */
static void assert_comes_back(const char *given, const char *expected) {
    char *text = job_with_metadata(given);
    mr_job job = decode(mr_str_of(text));
    assert_same_text(job.metadata, mr_str_of(expected));
    for (int format = 0; format < N_FORMATS; format++) {
        assert_job_survives(format, &job);
        mr_result_summary summary;
        mr_buf line = result_line(
            format, &(mr_result){job.id, job.metadata, "", &(mr_completion){.finish = MR_FINISH_STOP}},
            &summary);
        assert_contains(line.data, expected);
        mr_buf_free(&line);
    }
    mr_job_free(&job);
    free(text);
}

static void assert_metadata_refused(const char *metadata, mr_status status, const char *message) {
    char *text = job_with_metadata(metadata);
    mr_job job = refuse(mr_str_of(text), status, message);
    assert_same_text(job.id, MR_STR("a"));
    assert_null(job.metadata.data);
    mr_job_free(&job);
    free(text);
}

static void numbers_types_and_key_order_come_back(void **state) {
    (void)state;
    static const char *const cases[] = {
        "{}",
        "{\"z\":\"17\",\"y\":17,\"x\":\"null\",\"w\":null,\"v\":\"[1]\",\"u\":[1],\"\":false}",
        "{\"big\":340282366920938463463374607431768211456,\"small\":-9223372036854775809}",
        "{\"price\":1.10,\"pi\":3.14159265358979323846264338,\"e\":1E+2,\"zero\":-0,\"tiny\":1e-999}",
        "{\"b\":{\"z\":[{},[],\"a b\"],\"a\":18446744073709551616},\"metadata_json_keys\":[\"b\"]}",
        "{\"nul\":\"a\\u0000b\",\"é\\n\":\"🙂\"}",
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) assert_comes_back(cases[i], cases[i]);
}

static void only_white_space_and_escapes_change(void **state) {
    (void)state;
    assert_comes_back("{ \"\\u00e9\" : \"\\/ \\u00e9\",\r\n \"b\": [ 1 ,\n\t\" \\\" \" ] }",
                      "{\"é\":\"/ é\",\"b\":[1,\" \\\" \"]}");
}

static void metadata_that_could_not_come_back_is_refused(void **state) {
    (void)state;
    assert_metadata_refused("[1]", MR_BAD_JOB, "metadata: it must be an object, but is a list");
    assert_metadata_refused("{\"a\":1,\"\\u0061\":2}", MR_BAD_JOB, "metadata: duplicate object key");
    assert_metadata_refused("{\"a\":[1 2]}", MR_BAD_JOB, "metadata: invalid JSON");
    assert_metadata_refused("{\"a\":NaN}", MR_BAD_JOB, "metadata: invalid JSON");
    assert_metadata_refused("{\"a\\u0000\":1}", MR_BAD_JOB, "a key has a NUL");
    assert_metadata_refused("{\"a\":\"\xFF\"}", MR_BAD_JOB, "not UTF-8");
}

static void add_sized(mr_buf *out, size_t size) {
    mr_buf_add_text(out, "{\"a\":\"");
    add_repeated(out, "x", size - 8);
    mr_buf_add_text(out, "\"}");
}

static void add_nested(mr_buf *out, size_t depth) {
    add_repeated(out, "{\"a\":", depth);
    mr_buf_add_byte(out, '1');
    add_repeated(out, "}", depth);
}

static void add_keys(mr_buf *out, size_t n_keys) {
    for (size_t i = 0; i < n_keys; i++) mr_buf_printf(out, "%c\"%058zu\":1", i ? ',' : '{', i);
    mr_buf_add_byte(out, '}');
}

static void each_limit_admits_its_value_and_refuses_the_next(void **state) {
    (void)state;
    const struct {
        void (*add)(mr_buf *, size_t);
        size_t limit;
    } cases[] = {
        {add_sized, MR_MAX_METADATA_BYTES}, {add_nested, MR_MAX_NESTING}, {add_keys, MR_MAX_METADATA_KEYS}};
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_buf text = {0};
        cases[i].add(&text, cases[i].limit);
        assert_comes_back(text.data, text.data);
        mr_buf_truncate(&text, 0);
        cases[i].add(&text, cases[i].limit + 1);
        char *limit = mr_sprintf(" %zu", cases[i].limit);
        assert_metadata_refused(text.data, MR_JOB_TOO_LONG, limit);
        free(limit);
        mr_buf_free(&text);
    }
}

static void the_largest_error_result_fits_a_record(void **state) {
    (void)state;
    mr_buf id = {0};
    mr_buf metadata = {0};
    add_repeated(&id, "\1", MR_MAX_ID_BYTES);
    add_keys(&metadata, MR_MAX_METADATA_KEYS);
    mr_completion completion = {.finish = MR_FINISH_ERROR};
    mr_error_set(&completion.error, MR_BAD_JOB, "%s", id.data);
    for (int format = 0; format < N_FORMATS; format++) {
        mr_buf out = {0};
        mr_result_encode(codecs[format],
                         &(mr_result){mr_buf_str(&id), mr_buf_str(&metadata), "", &completion}, &out);
        assert_in_range(out.size, metadata.size, MR_MAX_JOB_BYTES);
        mr_buf_free(&out);
    }
    mr_buf_free(&id);
    mr_buf_free(&metadata);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_types_and_key_order_come_back),
        cmocka_unit_test(only_white_space_and_escapes_change),
        cmocka_unit_test(metadata_that_could_not_come_back_is_refused),
        cmocka_unit_test(each_limit_admits_its_value_and_refuses_the_next),
        cmocka_unit_test(the_largest_error_result_fits_a_record),
    };
    return cmocka_run_group_tests(tests, create_codecs, destroy_codecs);
}
