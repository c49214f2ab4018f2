#include "base/http.h"

#include <curl/curl.h>
#include <pthread.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"

struct mr_http {
    CURL *curl;
    mr_buf headers; /* the last reply's lines, each ended by a NUL */
};

/* One request and its reply. We follow redirects ourselves, to decide which hosts see the token. */
typedef struct {
    mr_http *http;
    const mr_http_request *request;
    mr_error *err;
    size_t ignored_bytes; /* of redirects and error pages, which might never end */
    bool body_refused;
} exchange;

static void initialize(void) {
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) mr_out_of_memory();
}

mr_http *mr_http_create(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize);
    mr_http *http = mr_alloc(1, sizeof *http);
    http->curl = curl_easy_init();
    if (!http->curl) mr_out_of_memory();
    return http;
}

void mr_http_destroy(mr_http *http) {
    if (!http) return;
    curl_easy_cleanup(http->curl);
    mr_buf_free(&http->headers);
    free(http);
}

static int last_status(const mr_http *http) {
    long status = 0;
    curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
    return (int)status;
}

static size_t take_header(const char *line, size_t one, size_t size, void *context) {
    mr_buf *headers = context;
    size_t end = size * one;
    while (end > 0 && (unsigned char)line[end - 1] <= ' ') end--;
    if (end >= 5 && memcmp(line, "HTTP/", 5) == 0) mr_buf_truncate(headers, 0);
    if (headers->size + end > MR_MAX_HTTP_HEADER_BYTES) return 0;
    mr_buf_add(headers, line, end);
    mr_buf_add_byte(headers, '\0');
    return size * one;
}

static size_t take_body(const char *bytes, size_t one, size_t size, void *context) {
    exchange *x = context;
    int status = last_status(x->http);
    if (status / 100 != 2) {
        x->ignored_bytes += size * one;
        return x->ignored_bytes > MR_MAX_HTTP_HEADER_BYTES ? 0 : size * one;
    }
    x->body_refused = !x->request->on_body(x->request->context, status, (mr_str){bytes, size * one}, x->err);
    return x->body_refused ? 0 : size * one;
}

const char *mr_http_header(const mr_http *http, const char *name) {
    size_t size = strlen(name);
    for (size_t at = 0; at < http->headers.size; at += strlen(http->headers.data + at) + 1) {
        const char *line = http->headers.data + at;
        if (strncasecmp(line, name, size) == 0 && line[size] == ':') {
            return line + size + 1 + strspn(line + size + 1, " \t");
        }
    }
    return NULL;
}

/* "https://host:port", or NULL unless the URL is HTTP or HTTPS. */
static char *origin_of(const char *url) {
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL, *origin = NULL;
    if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
        curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
        curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
        curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK &&
        (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0)) {
        origin = mr_sprintf("%s://%s:%s", scheme, host, port);
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return origin;
}

static void set_options(exchange *x, const char *url) {
    CURL *curl = x->http->curl;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "millrace/" MR_VERSION);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
    curl_easy_setopt(curl, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(x->request->on_body == NULL));
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)MR_MAX_HTTP_CONNECT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)MR_MAX_HTTP_SILENCE_S);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &x->http->headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, x);
    const char *authorities = getenv("SSL_CERT_FILE");
    if (authorities && authorities[0]) curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
    if (x->request->from_byte) {
        char *range = mr_sprintf("%llu-", (unsigned long long)x->request->from_byte);
        curl_easy_setopt(curl, CURLOPT_RANGE, range);
        free(range);
    }
}

static bool perform(exchange *x, const char *url, const char *origin, const char *token) {
    CURL *curl = x->http->curl;
    set_options(x, url);
    if (token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    }
    mr_buf_truncate(&x->http->headers, 0);
    CURLcode code = curl_easy_perform(curl);
    if (x->body_refused) return false;
    if (code == CURLE_OK || last_status(x->http) >= 300) return true;
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
        return mr_fail(x->err, MR_SYSTEM, "%s: %s; SSL_CERT_FILE names the authorities to trust", origin,
                       curl_easy_strerror(code));
    }
    return mr_fail(x->err, MR_UNAVAILABLE, "%s: %s", origin, curl_easy_strerror(code));
}

/* Where the last reply sends us, or NULL if it is the final one. */
static char *next_url(const exchange *x) {
    const char *location = NULL, *final_header = x->request->final_header;
    curl_easy_getinfo(x->http->curl, CURLINFO_REDIRECT_URL, &location);
    return location && !(final_header && mr_http_header(x->http, final_header)) ? mr_strdup(location) : NULL;
}

static bool follow(exchange *x, const char *url, const char *first_origin, int n_redirects) {
    char *origin = origin_of(url);
    bool ok = false;
    if (n_redirects > MR_MAX_REDIRECTS) {
        mr_error_set(x->err, MR_BAD_INPUT, "%s redirects over %d times", first_origin, MR_MAX_REDIRECTS);
    } else if (!origin || (strstr(first_origin, "https:") && !strstr(origin, "https:"))) {
        mr_error_set(x->err, MR_BAD_INPUT, "%s redirects to an address that is not HTTPS", first_origin);
    } else {
        ok = perform(x, url, origin, strcasecmp(origin, first_origin) == 0 ? x->request->bearer_token : NULL);
    }
    free(origin);
    return ok;
}

bool mr_http_send(mr_http *http, const mr_http_request *request, int *status, mr_error *err) {
    char *first_origin = origin_of(request->url);
    if (!first_origin) return mr_fail(err, MR_BAD_USAGE, "the address is not an http:// or https:// URL");
    exchange x = {.http = http, .request = request, .err = err};
    char *url = mr_strdup(request->url);
    bool ok = true;
    for (int n_redirects = 0; url; n_redirects++) {
        ok = follow(&x, url, first_origin, n_redirects);
        free(url);
        url = ok ? next_url(&x) : NULL;
    }
    free(first_origin);
    *status = last_status(http);
    return ok;
}

bool mr_http_status_is_temporary(int status) {
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

void mr_http_add_segment(mr_buf *url, mr_str text) {
    char *escaped = curl_easy_escape(NULL, text.size ? text.data : "", (int)text.size);
    if (!escaped) mr_out_of_memory();
    mr_buf_add_text(url, escaped);
    curl_free(escaped);
}
