#include "worker/settings.h"

#include <ctype.h>
#include <string.h>
#include <syslog.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"

#define NEEDED "answering each job exactly once depends on it"

/* A NULL value is set elsewhere, or left at librdkafka's default. */
static const struct {
    const char *name, *value, *reason;
} fixed[] = {
    {"isolation.level", "read_committed", NEEDED},
    {"enable.auto.commit", "false", NEEDED},
    {"auto.offset.reset", "earliest", NEEDED},
    {"enable.partition.eof", "true", NEEDED},
    {"partition.assignment.strategy", NULL, NEEDED},
    {"group.protocol", NULL, NEEDED},
    {"allow.auto.create.topics", "false", "millrace creates topics itself, with a safe retention"},
    {"group.id", NULL, "use --group"},
    {"transactional.id", NULL, "use --instance-id"},
};

/* ---- The log ---- */

/* Like the log, these belong to the whole process. They are not written to once a client exists. */
static struct {
    char **words;
    size_t count, capacity;
} secrets;

/* librdkafka may quote a value from any of its words on, so each word is a secret. */
static void remember_secret(const char *name, const char *value) {
    static const char *const marks[] = {"password", "secret", "passphrase", "key.pem", ".config"};
    bool is_secret = false;
    for (size_t i = 0; i < MR_COUNT(marks); i++) is_secret = is_secret || strcasestr(name, marks[i]);
    while (is_secret && *(value += strspn(value, " \t\r\n"))) {
        size_t size = strcspn(value, " \t\r\n");
        secrets.words = mr_grow(secrets.words, &secrets.capacity, secrets.count + 1, sizeof *secrets.words);
        secrets.words[secrets.count++] = mr_sprintf("%.*s", (int)size, value);
        value += size;
    }
}

void mr_settings_blot_secrets(char *text) {
    for (size_t i = 0; i < secrets.count; i++) {
        size_t size = strlen(secrets.words[i]);
        for (char *at = text; (at = strstr(at, secrets.words[i])); at += size) memset(at, '*', size);
    }
}

static void on_log(const rd_kafka_t *client, int level, const char *facility, const char *message) {
    (void)client;
    /* CONFWARN objects to a consumer's setting in a producer, and one list serves both. ERROR repeats FAIL.
     */
    bool is_noise =
        level > LOG_WARNING || strcmp(facility, "CONFWARN") == 0 || strcmp(facility, "ERROR") == 0;
    const char *thread_end = strncmp(message, "[thrd:", 6) == 0 ? strstr(message, "]: ") : NULL;
    char *text = mr_strdup(thread_end ? thread_end + 3 : message);
    mr_settings_blot_secrets(text);
    mr_log(is_noise ? MR_LOG_DEBUG : MR_LOG_WARNING, "kafka: %s", text);
    free(text);
}

/* ---- Settings ---- */

static mr_str trim(const char *start, const char *end) {
    while (start < end && isspace((unsigned char)*start)) start++;
    while (start < end && isspace((unsigned char)end[-1])) end--;
    return (mr_str){start, (size_t)(end - start)};
}

static bool check(const char *name, const char *value, mr_error *err) {
    const char *bare = strncmp(name, "topic.", 6) == 0 ? name + 6 : name; /* librdkafka takes either */
    for (size_t i = 0; i < MR_COUNT(fixed); i++) {
        if (strcmp(bare, fixed[i].name) != 0 || (fixed[i].value && strcmp(value, fixed[i].value) == 0))
            continue;
        return mr_fail(err, MR_BAD_USAGE, "%s cannot be set: %s", name, fixed[i].reason);
    }
    char reason[MR_MAX_ERROR_BYTES];
    rd_kafka_conf_t *trial = rd_kafka_conf_new();
    rd_kafka_conf_res_t result = rd_kafka_conf_set(trial, name, value, reason, sizeof reason);
    rd_kafka_conf_destroy(trial);
    if (result == RD_KAFKA_CONF_OK) return true;
    mr_settings_blot_secrets(reason);
    return mr_fail(err, MR_BAD_USAGE, "%s", reason);
}

bool mr_settings_add(mr_settings *settings, mr_str setting, mr_error *err) {
    const char *equals = memchr(setting.data, '=', setting.size);
    mr_str name = trim(setting.data, equals ? equals : setting.data);
    /* "sasl.password abc=" has no name that would be safe to repeat. */
    bool is_name = name.size > 0 && !memchr(setting.data, '\0', setting.size);
    for (size_t i = 0; i < name.size; i++) {
        is_name = is_name && (isalnum((unsigned char)name.data[i]) || strchr("._", name.data[i]));
    }
    if (!is_name) return mr_fail(err, MR_BAD_USAGE, "a Kafka setting must read name=value");

    settings->pairs = mr_grow(settings->pairs, &settings->capacity, settings->count + 2, sizeof(char *));
    char **pair = settings->pairs + settings->count;
    settings->count += 2;
    pair[0] = (char *)mr_str_copy(name).data;
    pair[1] = (char *)mr_str_copy(trim(equals + 1, setting.data + setting.size)).data;
    remember_secret(pair[0], pair[1]);
    return check(pair[0], pair[1], err);
}

bool mr_settings_add_file(mr_settings *settings, const char *path, mr_error *err) {
    mr_buf file = {0};
    bool ok = mr_file_read_text(path, MR_MAX_SETTINGS_BYTES, &file, err);
    const char *at = mr_buf_str(&file).data, *end = at + file.size;
    for (int number = 1; ok && at < end; number++) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        mr_str line = trim(at, newline ? newline : end);
        if (line.size > 0 && line.data[0] != '#' && !mr_settings_add(settings, line, err)) {
            ok = mr_fail_in(err, "%s, line %d", path, number);
        }
        at = newline ? newline + 1 : end;
    }
    mr_buf_free(&file);
    return ok;
}

void mr_settings_free(mr_settings *settings) {
    for (size_t i = 0; i < settings->count; i++) free(settings->pairs[i]);
    free(settings->pairs);
    *settings = (mr_settings){0};
}

bool mr_settings_has_brokers(const mr_settings *settings) {
    for (size_t i = 0; i < settings->count; i += 2) {
        const char *name = settings->pairs[i];
        bool names_brokers = !strcmp(name, "bootstrap.servers") || !strcmp(name, "metadata.broker.list");
        if (names_brokers && *settings->pairs[i + 1]) return true;
    }
    return false;
}

void mr_settings_apply(const mr_settings *settings, rd_kafka_conf_t *conf) {
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set(conf, "client.id", "millrace", NULL, 0);
    rd_kafka_conf_set(conf, "socket.nagle.disable", "true", NULL, 0); /* a commit is several small requests */
    for (size_t i = 0; i < settings->count; i += 2) {
        rd_kafka_conf_set(conf, settings->pairs[i], settings->pairs[i + 1], NULL, 0);
    }
    for (size_t i = 0; i < MR_COUNT(fixed); i++) {
        if (fixed[i].value) rd_kafka_conf_set(conf, fixed[i].name, fixed[i].value, NULL, 0);
    }
}
