#include "worker/aws/signer.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/http.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

typedef struct {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
} digest;

static digest hash(mr_str text) {
    digest out;
    SHA256((const unsigned char *)text.data, text.size, out.bytes);
    return out;
}

static digest hmac(const void *key, size_t key_size, mr_str text) {
    digest out;
    if (!HMAC(EVP_sha256(), key, (int)key_size, (const unsigned char *)text.data, text.size, out.bytes,
              NULL)) {
        mr_out_of_memory();
    }
    return out;
}

static void add_hex(mr_buf *out, digest value) {
    for (size_t i = 0; i < sizeof value.bytes; i++) mr_buf_printf(out, "%02x", value.bytes[i]);
}

/* The key is the secret, signed with each part of the scope in turn. */
static digest sign(const char *secret, const char *scope, mr_str text) {
    char *first = mr_sprintf("AWS4%s", secret);
    size_t size = strcspn(scope, "/");
    digest key = hmac(first, strlen(first), (mr_str){scope, size});
    free(first);
    while (*(scope += size)) {
        size = strcspn(++scope, "/");
        key = hmac(key.bytes, sizeof key.bytes, (mr_str){scope, size});
    }
    return hmac(key.bytes, sizeof key.bytes, text);
}

/* In the order of their names, which the signature wants. */
static void add_parameters(mr_buf *query, const mr_aws_request *request,
                           const mr_aws_credentials *credentials, const char *stamp, const char *scope) {
    mr_buf_printf(query, "%sX-Amz-Algorithm=" ALGORITHM "&X-Amz-Credential=", request->query);
    mr_http_add_segment(query, mr_str_of(credentials->access_key));
    mr_buf_add_text(query, "%2F");
    mr_http_add_segment(query, mr_str_of(scope));
    mr_buf_printf(query, "&X-Amz-Date=%s&X-Amz-Expires=%d", stamp, request->life_s);
    if (credentials->session_token) {
        mr_buf_add_text(query, "&X-Amz-Security-Token=");
        mr_http_add_segment(query, mr_str_of(credentials->session_token));
    }
    mr_buf_add_text(query, "&X-Amz-SignedHeaders=host");
}

void mr_aws_presign(const mr_aws_request *request, const mr_aws_credentials *credentials, mr_buf *url) {
    char stamp[sizeof "19700101T000000Z"] = "";
    struct tm utc;
    (void)strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){request->unix_s}, &utc));
    char *scope = mr_sprintf("%.8s/%s/%s/aws4_request", stamp, request->region, request->service);
    mr_buf query = {0}, canonical = {0}, to_sign = {0};
    add_parameters(&query, request, credentials, stamp, scope);

    mr_buf_printf(&canonical, "GET\n%s\n%s\nhost:%s\n\nhost\n", request->path, query.data, request->host);
    if (request->payload_hash) {
        mr_buf_add_text(&canonical, request->payload_hash);
    } else {
        add_hex(&canonical, hash(MR_STR("")));
    }
    mr_buf_printf(&to_sign, ALGORITHM "\n%s\n%s\n", stamp, scope);
    add_hex(&to_sign, hash(mr_buf_str(&canonical)));

    mr_buf_printf(url, "https://%s%s?%s&X-Amz-Signature=", request->host, request->path, query.data);
    add_hex(url, sign(credentials->secret_key, scope, mr_buf_str(&to_sign)));
    mr_buf_free(&query);
    mr_buf_free(&canonical);
    mr_buf_free(&to_sign);
    free(scope);
}

char *mr_aws_msk_token(const char *region, const mr_aws_credentials *credentials, int64_t unix_s) {
    char *host = mr_sprintf("kafka.%s.amazonaws.com", region);
    mr_aws_request request = {.host = host,
                              .path = "/",
                              .query = "Action=kafka-cluster%3AConnect&",
                              .region = region,
                              .service = "kafka-cluster",
                              .unix_s = unix_s,
                              .life_s = MR_MSK_TOKEN_LIFE_S};
    mr_buf url = {0};
    mr_aws_presign(&request, credentials, &url);
    mr_buf_add_text(&url, "&User-Agent=millrace%2F" MR_VERSION); /* which is not signed */

    char *token = mr_alloc(MR_CEIL_DIV(url.size, 3) * 4 + 1, 1);
    EVP_EncodeBlock((unsigned char *)token, (const unsigned char *)url.data, (int)url.size);
    token[strcspn(token, "=")] = '\0';
    for (char *at = token; (at = strpbrk(at, "+/"));) *at = *at == '+' ? '-' : '_';
    mr_buf_free(&url);
    free(host);
    return token;
}
