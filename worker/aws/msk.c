#include "worker/aws/msk.h"

#include <pthread.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/secret.h"
#include "worker/aws/signer.h"

#define INTERCEPTOR "millrace-msk"
#define REGION_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define TOKEN_LIFE_MS (MR_MSK_TOKEN_LIFE_S * 1000)
#define RETRY_MS 500

/* librdkafka gives its callbacks only the opaque pointer that each client's owner uses for itself. */
static struct {
    pthread_mutex_t lock;
    mr_str region;
    mr_aws_credentials credentials;
} iam = {.lock = PTHREAD_MUTEX_INITIALIZER};

mr_str mr_msk_region_of(const char *brokers) {
    const char *end = strstr(brokers, ".amazonaws.com"), *start = end;
    while (start && start > brokers && strchr(REGION_CHARACTERS, start[-1])) start--;
    const char *service = strstr(brokers, ".kafka");
    return end && service && service < start ? (mr_str){start, (size_t)(end - start)} : (mr_str){0};
}

/* The brokers' own region comes first: a worker may run in another. */
static bool find_region(const char *brokers, mr_error *err) {
    mr_str region = mr_msk_region_of(brokers);
    if (!region.size) region = mr_str_of(mr_aws_variable("AWS_REGION"));
    if (!region.size) region = mr_str_of(mr_aws_variable("AWS_DEFAULT_REGION"));
    if (!region.size || strspn(region.data, REGION_CHARACTERS) < region.size) {
        return mr_fail(err, MR_BAD_USAGE,
                       "the brokers' names give no region: set AWS_REGION to one like eu-west-1");
    }
    mr_str_free(&iam.region);
    iam.region = mr_str_copy(region);
    return true;
}

bool mr_msk_start(const char *brokers, int timeout_ms, mr_error *err) {
    int64_t deadline_ms = mr_clock_ms() + timeout_ms;
    bool ok = find_region(brokers, err);
    while (ok && !mr_aws_credentials_load(&iam.credentials, err)) {
        ok = err->status == MR_UNAVAILABLE && mr_clock_ms() < deadline_ms;
        if (ok) mr_sleep_ms(RETRY_MS);
    }
    return ok || mr_fail_in(err, "--msk-iam");
}

/* Credentials are renewed once a token would outlive them. If that fails, the old serve for as long as they
 * can. */
static char *make_token(int64_t *expires_unix_ms, mr_error *err) {
    mr_aws_credentials *credentials = &iam.credentials;
    if (credentials->expires_unix_ms < mr_clock_unix_ms() + TOKEN_LIFE_MS &&
        !mr_aws_credentials_load(credentials, err)) {
        if (credentials->expires_unix_ms <= mr_clock_unix_ms()) return NULL;
        mr_log(MR_LOG_WARNING, "cannot renew the AWS credentials, which are still good for now: %s",
               err->message);
    }
    int64_t now_s = mr_clock_unix_ms() / 1000;
    *expires_unix_ms = MR_MIN(now_s * 1000 + TOKEN_LIFE_MS, credentials->expires_unix_ms);
    return mr_aws_msk_token(iam.region.data, credentials, now_s);
}

/* librdkafka calls this at four fifths of a token's life, and ten seconds after a failure. */
static void refresh(rd_kafka_t *client, const char *config, void *opaque) {
    (void)config, (void)opaque;
    mr_error err;
    int64_t expires_unix_ms = 0;
    pthread_mutex_lock(&iam.lock);
    char *token = make_token(&expires_unix_ms, &err);
    pthread_mutex_unlock(&iam.lock);
    mr_secret_add_passing(token);
    if (!token || rd_kafka_oauthbearer_set_token(client, token, expires_unix_ms, "millrace", NULL, 0,
                                                 err.message, sizeof err.message)) {
        rd_kafka_oauthbearer_set_token_failure(client, err.message);
    }
    free(token);
}

/* ---- Moving the refresh to the background, which only a client that exists can be told to do ---- */

static rd_kafka_resp_err_t on_thread_start(rd_kafka_t *client, rd_kafka_thread_type_t type, const char *name,
                                           void *opaque) {
    (void)name, (void)opaque;
    if (type == RD_KAFKA_THREAD_MAIN)
        rd_kafka_error_destroy(rd_kafka_sasl_background_callbacks_enable(client));
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the type is librdkafka's
static rd_kafka_resp_err_t on_new(rd_kafka_t *client, const rd_kafka_conf_t *conf, void *opaque, char *reason,
                                  size_t reason_size) {
    (void)conf, (void)opaque, (void)reason, (void)reason_size;
    return rd_kafka_interceptor_add_on_thread_start(client, INTERCEPTOR, on_thread_start, NULL);
}

static rd_kafka_resp_err_t on_copy(rd_kafka_conf_t *copy, const rd_kafka_conf_t *original, size_t n_filters,
                                   const char **filters, void *opaque) {
    (void)original, (void)n_filters, (void)filters, (void)opaque;
    mr_msk_configure(copy);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

void mr_msk_configure(rd_kafka_conf_t *conf) {
    rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, refresh);
    rd_kafka_conf_enable_sasl_queue(conf, 1);
    rd_kafka_conf_interceptor_add_on_new(conf, INTERCEPTOR, on_new, NULL);
    rd_kafka_conf_interceptor_add_on_conf_dup(conf, INTERCEPTOR, on_copy, NULL);
}
