#include "engine/model/download.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/progress.h"

enum { FIRST_PAUSE_MS = 250, HASH_CHUNK_BYTES = 1 << 20, SHA1_DIGITS = 40 };

bool mr_download_wait(const mr_http *http, int n_failures, int n_tries, const mr_error *err) {
    if (err->status != MR_UNAVAILABLE || n_failures >= n_tries) return false;
    const char *retry_after = mr_http_header(http, "Retry-After");
    unsigned long asked_s = retry_after ? strtoul(retry_after, NULL, 10) : 0;
    int pause_ms =
        MR_MAX(FIRST_PAUSE_MS << (n_failures - 1), (int)MR_MIN(asked_s, MR_MAX_RETRY_AFTER_S) * 1000);
    mr_log(MR_LOG_WARNING, "%s; trying again in %.2f s", err->message, pause_ms / 1000.0);
    mr_sleep_ms(pause_ms);
    return true;
}

typedef struct {
    const mr_download *file;
    char *path;
    int fd; /* appends */
    uint64_t have_bytes;
    bool reply_is_new;
    bool was_resumed; /* the bytes came in more than one reply */
    mr_progress *progress;
} transfer;

static bool start_over(transfer *d, mr_error *err) {
    d->have_bytes = 0;
    d->was_resumed = false;
    return ftruncate(d->fd, 0) == 0 || mr_file_fail(err, "write", d->path);
}

static bool accept_reply(transfer *d, int status, mr_error *err) {
    if (!d->file->check_reply(d->file->context, status, err)) return false;
    if (status != 206) return start_over(d, err);
    const char *range = mr_http_header(d->file->http, "Content-Range"); /* "bytes 1000-1999/2000" */
    if (range && strtoull(range + strcspn(range, "0123456789"), NULL, 10) == d->have_bytes) return true;
    return start_over(d, err) &&
           mr_fail(err, MR_UNAVAILABLE, "the server sent another range than was asked for");
}

static bool take_bytes(void *context, int status, mr_str bytes, mr_error *err) {
    transfer *d = context;
    if (d->reply_is_new && !accept_reply(d, status, err)) return false;
    d->reply_is_new = false;
    if (bytes.size > d->file->bytes - d->have_bytes) {
        return start_over(d, err) &&
               mr_fail(err, MR_UNAVAILABLE, "the server sent more bytes than it announced");
    }
    if (!mr_file_write_all(d->fd, d->path, bytes.data, bytes.size, err)) return false;
    d->have_bytes += bytes.size;
    mr_progress_update(d->progress, (int64_t)d->have_bytes);
    return true;
}

static bool request_rest(transfer *d, mr_error *err) {
    const mr_download *file = d->file;
    bool has_size = file->bytes != MR_DOWNLOAD_ANY_SIZE;
    if (!has_size && !start_over(d, err)) return false;
    mr_http_request request = {file->url, file->token, d->have_bytes, .on_body = take_bytes, .context = d};
    int status = 0;
    d->reply_is_new = true;
    d->was_resumed = d->have_bytes > 0;
    if (!mr_http_send(file->http, &request, &status, err) || !file->check_reply(file->context, status, err)) {
        return false;
    }
    return !has_size || d->have_bytes == file->bytes || mr_fail(err, MR_UNAVAILABLE, "the reply ended early");
}

static bool receive(transfer *d, mr_error *err) {
    uint64_t most_bytes = d->have_bytes;
    for (int n_failures = 1; d->have_bytes < d->file->bytes && !request_rest(d, err); n_failures++) {
        if (d->have_bytes > most_bytes) n_failures = 1;
        most_bytes = MR_MAX(most_bytes, d->have_bytes);
        mr_progress_clear(d->progress);
        if (!mr_download_wait(d->file->http, n_failures, MR_MAX_DOWNLOAD_TRIES, err)) return false;
    }
    return true;
}

/* Hashes what is on the disk, so that what earlier runs left is checked too. */
static bool check_hash(const transfer *d, bool *matches, mr_error *err) {
    bool is_git = strlen(d->file->hash) == SHA1_DIGITS;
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
static bool receive_checked(transfer *d, mr_error *err) {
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

bool mr_download_run(const mr_download *download, const char *path, mr_error *err) {
    transfer d = {.file = download, .path = mr_sprintf("%s.incomplete", path)};
    d.fd = open(d.path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    bool ok = d.fd >= 0 || mr_file_fail(err, "write", d.path);
    if (d.fd >= 0) {
        int64_t total = download->bytes == MR_DOWNLOAD_ANY_SIZE ? 0 : (int64_t)download->bytes;
        d.have_bytes = (uint64_t)lseek(d.fd, 0, SEEK_END);
        d.was_resumed = d.have_bytes > 0;
        d.progress = mr_progress_create(download->label, MR_PROGRESS_BYTES, (int64_t)d.have_bytes, total);
        ok = (d.have_bytes <= download->bytes || start_over(&d, err)) &&
             (download->hash ? receive_checked(&d, err) : receive(&d, err)) &&
             ((fsync(d.fd) == 0 && rename(d.path, path) == 0) || mr_file_fail(err, "write", path));
        mr_progress_destroy(d.progress);
        close(d.fd);
    }
    free(d.path);
    return ok;
}
