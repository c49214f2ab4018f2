#include "cli/policy_flags.h"
#include "tests/test.h"

static bool serves(const char *source, const char *asked, mr_error *err) {
    mr_policy_flags flags = {0};
    mr_policy policy = mr_policy_flags_resolve(&flags, &(mr_model_flags){.model = source});
    bool ok = mr_policy_check_model(&policy, mr_str_of(asked), err);
    mr_policy_flags_free(&flags);
    return ok;
}

static void a_model_goes_by_its_source_whole_or_by_its_last_part(void **state) {
    (void)state;
    mr_error err;
    assert_true(serves("models/Small.GGUF", "small", &err));
    assert_true(serves("models/small/", "small", &err));
    assert_true(serves("org/small:Q4_0", "Org/Small", &err));
    assert_true(serves("org/small:Q4_0", "small", &err));
    assert_true(serves("org/small", NULL, &err));
    assert_false(serves("org/small:Q4_0", "org/small:Q8_0", &err));
    assert_false(serves("org/small", "other/small", &err));
    assert_false(serves("org/small", "smal", &err));
    assert_int_equal(err.status, MR_WRONG_MODEL);
}

static void an_error_does_not_show_the_secrets_of_a_models_url(void **state) {
    (void)state;
    static const char url[] = "https://user:hunter2@models.example/small.gguf?signature=hunter2";
    mr_error err;
    assert_true(serves(url, "small", &err));
    assert_false(serves(url, "large", &err));
    assert_contains(err.message, "small.gguf");
    assert_null(strstr(err.message, "hunter2"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_goes_by_its_source_whole_or_by_its_last_part),
        cmocka_unit_test(an_error_does_not_show_the_secrets_of_a_models_url),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
