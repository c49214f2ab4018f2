#include "worker/client/manifest.h"

#include "base/alloc.h"
#include "tests/test.h"

#define FIELDS                                                                                               \
    "\"batch\":\"b\",\"submission\":\"s\",\"submitted_at_ms\":7,\"jobs\":5000000000,\"sealed\":true,"        \
    "\"input_hash\":\"f000000000000001\",\"source\":\"0000000000000000\""
#define VERSION_1 "{\"version\":1," FIELDS ",\"result_offsets\":[3,0]}"

static void version_1_is_read_and_written_byte_for_byte(void **state) {
    (void)state;
    mr_manifest manifest = {0};
    mr_error err;
    mr_buf out = {0};
    assert_true(mr_manifest_decode(MR_STR(VERSION_1), &manifest, &err));
    assert_int_equal(manifest.jobs, 5000000000);
    mr_manifest_encode(&manifest, "b", &out);
    assert_string_equal(out.data, VERSION_1);
    mr_buf_free(&out);

    assert_true(mr_manifest_decode(MR_STR("{\"version\":1,\"new\":1," FIELDS ",\"result_offsets\":[]}"),
                                   &manifest, &err));
    assert_true(manifest.sealed);
    assert_true(mr_manifest_decode((mr_str){0}, &manifest, &err));
    assert_null(manifest.submission);
}

static void a_newer_or_damaged_record_is_refused(void **state) {
    (void)state;
    mr_manifest manifest = {0};
    mr_error err;
    assert_false(mr_manifest_decode(MR_STR("{\"version\":2}"), &manifest, &err));
    assert_contains(err.message, "version 2");
    const char *const damaged[] = {"", "[]", "{\"version\":1}",
                                   "{\"version\":1," FIELDS ",\"result_offsets\":7}",
                                   "{\"version\":1," FIELDS ",\"result_offsets\":[-1]}"};
    for (size_t i = 0; i < MR_COUNT(damaged); i++) {
        assert_false(mr_manifest_decode(mr_str_of(damaged[i]), &manifest, &err));
        assert_contains(err.message, "damaged");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_is_read_and_written_byte_for_byte),
        cmocka_unit_test(a_newer_or_damaged_record_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
