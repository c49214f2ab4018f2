#include "engine/model/hub_client.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/http.h"
#include "base/log.h"
#include "base/progress.h"

enum { FIRST_PAUSE_MS = 250, HASH_CHUNK_BYTES = 1 << 20 };

struct mr_hub_client {
    mr_http *http;
    char *endpoint, *token, *repo;
};

mr_hub_client *mr_hub_client_create(const char *endpoint, const char *token, const char *repo) {
    mr_hub_client *client = mr_alloc(1, sizeof *client);
    *client = (mr_hub_client){mr_http_create(), mr_strdup(endpoint), token ? mr_strdup(token) : NULL,
                              mr_strdup(repo)};
    for (size_t end = strlen(endpoint); end > 0 && endpoint[end - 1] == '/'; end--)
        client->endpoint[end - 1] = 0;
    return client;
}

void mr_hub_client_destroy(mr_hub_client *client) {
    if (!client) return;
    mr_http_destroy(client->http);
    free(client->endpoint);
    free(client->token);
    free(client->repo);
    free(client);
}

bool mr_hub_is_hex(const char *text, size_t n_digits) {
    return text && strlen(text) == n_digits && strspn(text, "0123456789abcdef") == n_digits;
}

static char *file_url(const mr_hub_client *client, const char *revision, const char *name) {
    mr_buf url = {0};
    mr_buf_printf(&url, "%s/%s/resolve/", client->endpoint, client->repo);
    mr_http_add_segment(&url, mr_str_of(revision));
    for (const char *rest = name; *rest;) {
        size_t size = strcspn(rest, "/");
        mr_buf_add_byte(&url, '/');
        mr_http_add_segment(&url, (mr_str){rest, size});
        rest += size + (rest[size] == '/');
    }
    return url.data;
}

/* ---- Failures ---- */

static bool error_code_is(const mr_hub_client *client, const char *code) {
    return mr_str_is(mr_str_of(mr_http_header(client->http, "X-Error-Code")), code);
}

static bool explain(const mr_hub_client *client, int status, mr_error *err) {
    const char *advice = client->token ? "check that your token (HF_TOKEN) is valid and has access"
                                       : "set HF_TOKEN to a token that has access";
    if (error_code_is(client, "GatedRepo")) {
        return mr_fail(err, MR_BAD_INPUT, "the repository is gated: accept its terms on its page, and %s",
                       advice);
    }
    if (error_code_is(client, "RevisionNotFound")) {
        return mr_fail(err, MR_BAD_INPUT,
                       "the repository has no such branch, tag or commit: check --revision");
    }
    if (status == 401 || status == 403 || error_code_is(client, "RepoNotFound")) {
        return mr_fail(err, MR_BAD_INPUT,
                       "the repository does not exist, or is private (HTTP %d): check its name, or %s",
                       status, advice);
    }
    return mr_fail(err, mr_http_status_is_temporary(status) ? MR_UNAVAILABLE : MR_BAD_INPUT,
                   "the hub answered HTTP %d", status);
}

/* After failure number `n_failures`: false to give up, or true once it is time to try again. */
static bool wait_to_retry(const mr_hub_client *client, int n_failures, int n_tries, const mr_error *err) {
    if (err->status != MR_UNAVAILABLE || n_failures >= n_tries) return false;
    const char *retry_after = mr_http_header(client->http, "Retry-After");
    unsigned long asked_s = retry_after ? strtoul(retry_after, NULL, 10) : 0;
    int pause_ms =
        MR_MAX(FIRST_PAUSE_MS << (n_failures - 1), (int)MR_MIN(asked_s, MR_MAX_RETRY_AFTER_S) * 1000);
    mr_log(MR_LOG_WARNING, "%s; trying again in %.2f s", err->message, pause_ms / 1000.0);
    mr_sleep_ms(pause_ms);
    return true;
}

/* ---- Asking about a file ---- */

static const char *either_header(const mr_hub_client *client, const char *name, const char *other) {
    const char *value = mr_http_header(client->http, name);
    return value ? value : mr_http_header(client->http, other);
}

/* A tag is "hash" or W/"hash". */
static bool parse_hash(const char *tag, mr_hub_file *file) {
    tag += strspn(tag, "W/\"");
    size_t size = strcspn(tag, "\"");
    if (size != MR_HUB_SHA1_DIGITS && size != MR_HUB_SHA256_DIGITS) return false;
    memcpy(file->hash, tag, size);
    return mr_hub_is_hex(file->hash, size);
}

static bool parse_file(const mr_hub_client *client, mr_hub_file *file, mr_error *err) {
    const char *commit = mr_http_header(client->http, "X-Repo-Commit");
    const char *tag = either_header(client, "X-Linked-Etag", "ETag");
    const char *size = either_header(client, "X-Linked-Size", "Content-Length");
    char *end = NULL;
    file->bytes = size ? strtoull(size, &end, 10) : 0;
    const char *lacking = !mr_hub_is_hex(commit, MR_HUB_COMMIT_DIGITS)     ? "X-Repo-Commit"
                          : !tag || !parse_hash(tag, file)                 ? "ETag"
                          : end == size || *end || file->bytes > INT64_MAX ? "size"
                                                                           : NULL;
    if (lacking) {
        return mr_fail(err, MR_BAD_INPUT, "the reply has no valid %s: check that HF_ENDPOINT is a model hub",
                       lacking);
    }
    memcpy(file->commit, commit, sizeof file->commit);
    file->exists = true;
    return true;
}

/* For a large file the hub's own reply has the facts, and redirects to storage that does not. */
static bool stat_once(mr_hub_client *client, const char *url, mr_hub_file *file, mr_error *err) {
    mr_http_request request = {.url = url, .bearer_token = client->token, .final_header = "X-Linked-Size"};
    int status = 0;
    *file = (mr_hub_file){0};
    if (!mr_http_send(client->http, &request, &status, err)) {
        return err->status == MR_BAD_USAGE ? mr_fail_in(err, "HF_ENDPOINT") : false;
    }
    if (status < 400) return parse_file(client, file, err);
    file->surely_absent = error_code_is(client, "EntryNotFound");
    return file->surely_absent || (status == 404 && !mr_http_header(client->http, "X-Error-Code")) ||
           explain(client, status, err);
}

bool mr_hub_client_stat(mr_hub_client *client, const char *revision, const char *name, int n_tries,
                        mr_hub_file *file, mr_error *err) {
    char *url = file_url(client, revision, name);
    bool ok = stat_once(client, url, file, err);
    for (int n_failures = 1; !ok && wait_to_retry(client, n_failures, n_tries, err); n_failures++) {
        ok = stat_once(client, url, file, err);
    }
    free(url);
    if (ok && file->exists && mr_hub_is_hex(revision, MR_HUB_COMMIT_DIGITS) &&
        strcmp(revision, file->commit) != 0) {
        return mr_fail(err, MR_BAD_INPUT, "asked for commit %s, the hub answered with %s", revision,
                       file->commit);
    }
    return ok;
}

/* ---- Downloading ---- */

typedef struct {
    mr_hub_client *client;
    const mr_hub_file *file;
    char *url, *path;
    int fd; /* appends */
    uint64_t have_bytes;
    bool reply_is_new;
    bool was_resumed; /* the bytes came in more than one reply */
    mr_progress *progress;
} download;

static bool start_over(download *d, mr_error *err) {
    d->have_bytes = 0;
    d->was_resumed = false;
    return ftruncate(d->fd, 0) == 0 || mr_file_fail(err, "write", d->path);
}

static bool take_bytes(void *context, int status, mr_str bytes, mr_error *err) {
    download *d = context;
    if (d->reply_is_new && status != 206 && !start_over(d, err)) return false;
    d->reply_is_new = false;
    if (bytes.size > d->file->bytes - d->have_bytes) {
        return start_over(d, err) &&
               mr_fail(err, MR_UNAVAILABLE, "the hub sent more bytes than it announced");
    }
    if (!mr_file_write_all(d->fd, d->path, bytes.data, bytes.size, err)) return false;
    d->have_bytes += bytes.size;
    mr_progress_update(d->progress, (int64_t)d->have_bytes);
    return true;
}

static bool request_rest(download *d, mr_error *err) {
    mr_http_request request = {.url = d->url,
                               .bearer_token = d->client->token,
                               .from_byte = d->have_bytes,
                               .on_body = take_bytes,
                               .context = d};
    int status = 0;
    d->reply_is_new = true;
    d->was_resumed = d->have_bytes > 0;
    if (!mr_http_send(d->client->http, &request, &status, err)) return false;
    if (status / 100 != 2) return explain(d->client, status, err);
    return d->have_bytes == d->file->bytes || mr_fail(err, MR_UNAVAILABLE, "the reply ended early");
}

static bool receive(download *d, mr_error *err) {
    uint64_t most_bytes = d->have_bytes;
    for (int n_failures = 1; d->have_bytes < d->file->bytes && !request_rest(d, err); n_failures++) {
        if (d->have_bytes > most_bytes) n_failures = 1;
        most_bytes = MR_MAX(most_bytes, d->have_bytes);
        mr_progress_clear(d->progress);
        if (!wait_to_retry(d->client, n_failures, MR_MAX_DOWNLOAD_TRIES, err)) return false;
    }
    return true;
}

/* Hashes what is on the disk, so that what earlier runs left is checked too. */
static bool check_hash(const download *d, bool *matches, mr_error *err) {
    bool is_git = strlen(d->file->hash) == MR_HUB_SHA1_DIGITS;
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    char *chunk = mr_alloc(HASH_CHUNK_BYTES, 1);
    bool ok = (hash && EVP_DigestInit_ex(hash, is_git ? EVP_sha1() : EVP_sha256(), NULL)) ||
              mr_fail(err, MR_SYSTEM, "OpenSSL does not offer %s", is_git ? "SHA-1" : "SHA-256");
    if (ok && is_git) {
        int size = snprintf(chunk, HASH_CHUNK_BYTES, "blob %" PRIu64, d->have_bytes);
        EVP_DigestUpdate(hash, chunk, (size_t)size + 1); /* git hashes the NUL too */
    }
    for (uint64_t at = 0; ok && at < d->have_bytes; at += HASH_CHUNK_BYTES) {
        size_t size = MR_MIN(d->have_bytes - at, HASH_CHUNK_BYTES);
        ok = mr_file_read_at(d->fd, d->path, at, size, chunk, err);
        EVP_DigestUpdate(hash, chunk, size);
    }
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    mr_buf hex = {0};
    if (ok) EVP_DigestFinal_ex(hash, digest, &size);
    for (unsigned i = 0; i < size; i++) mr_buf_printf(&hex, "%02x", digest[i]);
    *matches = mr_str_is(mr_buf_str(&hex), d->file->hash);
    mr_buf_free(&hex);
    free(chunk);
    EVP_MD_CTX_free(hash);
    return ok;
}

/* A file that was pieced together gets a second chance, since the fault may be in an old piece. */
static bool receive_checked(download *d, mr_error *err) {
    for (bool is_first = true;; is_first = false) {
        bool matches = false;
        if (!receive(d, err) || !check_hash(d, &matches, err)) return false;
        if (matches) return true;
        if (!is_first || !d->was_resumed) break;
        if (!start_over(d, err)) return false;
    }
    unlink(d->path);
    return mr_fail(err, MR_BAD_INPUT,
                   "the download does not have the hash that the hub gave, %s, and was "
                   "discarded: try again, and check any proxy or mirror",
                   d->file->hash);
}

bool mr_hub_client_download(mr_hub_client *client, const char *name, const mr_hub_file *file,
                            const char *path, mr_error *err) {
    download d = {.client = client,
                  .file = file,
                  .url = file_url(client, file->commit, name),
                  .path = mr_sprintf("%s.incomplete", path)};
    d.fd = open(d.path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    bool ok = d.fd >= 0 || mr_file_fail(err, "write", d.path);
    if (d.fd >= 0) {
        d.have_bytes = (uint64_t)lseek(d.fd, 0, SEEK_END);
        d.was_resumed = d.have_bytes > 0;
        d.progress = mr_progress_create(name, MR_PROGRESS_BYTES, (int64_t)d.have_bytes, (int64_t)file->bytes);
        ok = receive_checked(&d, err) &&
             ((fsync(d.fd) == 0 && rename(d.path, path) == 0) || mr_file_fail(err, "write", path));
        mr_progress_destroy(d.progress);
        close(d.fd);
    }
    free(d.url);
    free(d.path);
    return ok;
}
