#include "worker/settings.h"

#include "base/alloc.h"
#include "base/secret.h"
#include "tests/unit/queue/memory_file.h"

static void expect_setting(const mr_settings *settings, const char *name, const char *expected) {
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    mr_settings_apply(settings, conf);
    char value[64] = "";
    size_t size = sizeof value;
    assert_int_equal(rd_kafka_conf_get(conf, name, value, &size), RD_KAFKA_CONF_OK);
    assert_string_equal(value, expected);
    rd_kafka_conf_destroy(conf);
}

static void a_file_is_read_as_people_save_it_and_a_later_setting_wins(void **state) {
    (void)state;
    memory_file file = memory_file_of(MR_STR(
        "\xEF\xBB\xBF# ours\r\n\r\nbootstrap.servers = 127.0.0.1:1 \r\nclient.id=a\rsasl.username=b=c"));
    mr_settings settings = {0};
    mr_error err;
    assert_null(mr_settings_brokers(&settings));
    assert_true(mr_settings_add_file(&settings, file.path, &err));
    assert_true(mr_settings_add(&settings, MR_STR("client.id=later"), &err));
    assert_non_null(mr_settings_brokers(&settings));
    expect_setting(&settings, "bootstrap.servers", "127.0.0.1:1");
    expect_setting(&settings, "sasl.username", "b=c");
    expect_setting(&settings, "client.id", "later");
    expect_setting(&settings, "enable.auto.commit", "false");
    mr_settings_free(&settings);
    close(file.fd);
}

static void a_wrong_setting_is_refused_without_its_secret(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"enable.auto.commit=true", "exactly once"},
        {"topic.auto.offset.reset=latest", "exactly once"},
        {"group.id=a", "use --group"},
        {"group.instance.id=a", "static member"},
        {"sasl.pasword=hunter2", "sasl.pasword"},
        {"hunter2", "name=value"},
        {"sasl.password hunter2==", "name=value"},
        {"sasl.jaas.config=PlainLoginModule password=hunter2", "JAAS"},
        {"basic.auth.user.info=hunter2", "USER:PASSWORD"},
        {"schema.registry.basic.auth.userinfo=a:hunter2", "try schema.registry.basic.auth.user.info"},
        {"basic.auth.credentials.source=SASL_INHERIT", "can only be"},
        {"bootstrap.servers=a:hunter2@127.0.0.1", "holds no password"},
        {"sasl.username=\"hunter2\"", "remove them"},
        {"acks=some", "request.required.acks"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_settings settings = {0};
        mr_error err;
        assert_false(mr_settings_add(&settings, mr_str_of(cases[i][0]), &err));
        assert_int_equal(err.status, MR_BAD_USAGE);
        assert_contains(err.message, cases[i][1]);
        assert_null(strstr(err.message, "hunter2"));
        mr_settings_free(&settings);
    }
}

static void any_word_of_a_secret_is_blotted_out(void **state) {
    (void)state;
    mr_settings settings = {0};
    mr_error err;
    assert_true(
        mr_settings_add(&settings, MR_STR("sasl.oauthbearer.config=principal=me key=swordfish"), &err));
    char text[] = "unrecognized, beginning with: key=swordfish";
    mr_secret_blot(text);
    assert_string_equal(text, "unrecognized, beginning with: *************");
    mr_settings_free(&settings);
}

static void the_registrys_settings_go_with_or_without_their_prefix(void **state) {
    (void)state;
    static const char *const lines[] = {
        "schema.registry.url=http://127.0.0.1:1", "basic.auth.user.info=old:first",
        "schema.registry.basic.auth.user.info=new:second", "ssl.key.location=for-kafka"};
    mr_settings settings = {0};
    mr_error err;
    for (size_t i = 0; i < MR_COUNT(lines); i++)
        assert_true(mr_settings_add(&settings, mr_str_of(lines[i]), &err));
    mr_registry_options registry = mr_settings_registry(&settings);
    assert_string_equal(registry.urls, "http://127.0.0.1:1");
    assert_string_equal(registry.user_password, "new:second");
    assert_null(registry.tls.key);
    mr_settings_free(&settings);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_is_read_as_people_save_it_and_a_later_setting_wins),
        cmocka_unit_test(a_wrong_setting_is_refused_without_its_secret),
        cmocka_unit_test(any_word_of_a_secret_is_blotted_out),
        cmocka_unit_test(the_registrys_settings_go_with_or_without_their_prefix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
