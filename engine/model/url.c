#include "engine/model/url.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/log.h"
#include "engine/model/cache.h"
#include "engine/model/download.h"
#include "engine/model/gguf_format.h"
#include "engine/model/hub.h"
#include "engine/model/hub_client.h"
#include "engine/model/url_parts.h"
#include "engine/model/wrong_file.h"

_Static_assert(MR_URL_DIGEST_DIGITS == MR_HUB_COMMIT_DIGITS, "a version is kept as a hub's commit is");

/* One file of the model. */
typedef struct {
    mr_url_parts url;
    mr_http *http;
    bool is_split;
    mr_buf head; /* its first bytes */
    uint64_t bytes;
    char *validator; /* its ETag, or else its date, or else "" */
} remote;

typedef struct {
    remote *files;
    int n_files;
    char *folder, *ref; /* in the cache */
} model;

bool mr_url_is(const char *text) {
    const char *at = text;
    while (isalnum((unsigned char)*at) || *at == '+') at++;
    return at > text && strncmp(at, "://", 3) == 0;
}

char *mr_url_shown(const char *text) {
    if (!mr_url_is(text)) return mr_strdup(text);
    mr_url_parts parts;
    mr_error ignored;
    char *shown = mr_strdup(mr_url_parse(text, 0, &parts, &ignored) ? parts.shown : "a URL");
    mr_url_parts_free(&parts);
    return shown;
}

/* ---- Asking the server ---- */

static const char *advise(const remote *file, int status) {
    if (status == 404) return ": check the address";
    if (status < 400 || status > 403) return "";
    if (!file->url.has_query)
        return ": for a private file give a presigned URL, and for one on a model hub --hf-repo and HF_TOKEN";
    if (!file->is_split)
        return ": the signature has expired or is wrong: sign the URL again, and quote it for the shell";
    return ": the signature has expired, or covers only one part of this split model: sign it again, or join "
           "the "
           "parts into one file";
}

static bool check_status(const remote *file, int status, mr_error *err) {
    if (status / 100 == 2) return true;
    return mr_fail(err, mr_http_status_is_temporary(status) ? MR_UNAVAILABLE : MR_BAD_INPUT,
                   "the server answered HTTP %d%s", status, advise(file, status));
}

static const char *validator_of(const mr_http *http) {
    const char *tag = mr_http_header(http, "ETag"), *date = mr_http_header(http, "Last-Modified");
    return tag ? tag : date ? date : "";
}

static bool take_head(void *context, int status, mr_str bytes, mr_error *err) {
    (void)status;
    mr_buf *head = context;
    mr_buf_add_str(head, bytes);
    return head->size < MR_WRONG_FILE_HEAD_BYTES || mr_fail(err, MR_CANCELLED, "that is enough");
}

/* A signature covers the method, so HEAD would be refused: this starts a GET, and hangs up. */
static bool probe_once(remote *file, mr_error *err) {
    mr_http_request request = {file->url.whole, .on_body = take_head, .context = &file->head};
    int status = 0;
    mr_buf_truncate(&file->head, 0);
    if (!mr_http_send(file->http, &request, &status, err) && err->status != MR_CANCELLED) return false;
    if (!check_status(file, status, err)) return false;
    if (!mr_gguf_check_start(mr_buf_str(&file->head), err)) {
        return mr_fail_in(
            err, "a URL must give the file itself (name a hub's model as ORG/NAME, not by its page)");
    }
    const char *size = mr_http_header(file->http, "Content-Length");
    file->bytes = size ? strtoull(size, NULL, 10) : MR_DOWNLOAD_ANY_SIZE;
    file->validator = mr_strdup(validator_of(file->http));
    return true;
}

/* A digest of what the server says of every file. Only an ETag is trusted to tell two queries' files apart.
 */
static char *ask_version(const model *m, int n_tries, mr_error *err) {
    mr_buf facts = {0};
    bool ok = true;
    for (remote *file = m->files; ok && file < m->files + m->n_files; file++) {
        ok = probe_once(file, err);
        for (int n_failures = 1; !ok && mr_download_wait(file->http, n_failures, n_tries, err);
             n_failures++) {
            ok = probe_once(file, err);
        }
        if (ok) {
            mr_buf_printf(&facts, "%" PRIu64 "\n%s\n%s\n", file->bytes, file->validator,
                          mr_http_header(file->http, "ETag") ? "" : file->url.selection);
        } else {
            mr_error_prefix(err, "%s", file->url.shown);
        }
    }
    char *version = ok ? mr_url_digest(facts.data) : NULL;
    mr_buf_free(&facts);
    return version;
}

/* With no hash to check, this is what keeps pieces of two versions out of one file. */
static bool check_reply(void *context, int status, mr_error *err) {
    const remote *file = context;
    return check_status(file, status, err) &&
           (strcmp(validator_of(file->http), file->validator) == 0 ||
            mr_fail(err, MR_BAD_INPUT, "the file changed while it was being downloaded: try again"));
}

/* ---- The cache ---- */

static char *path_of(const model *m, const char *version, int part) {
    return mr_sprintf("%s/%s/%s", m->folder, version, m->files[part].url.file_name);
}

static char *find_cached(const model *m) {
    char *version = mr_hub_read_ref(m->ref), *path = NULL;
    for (int part = m->n_files - 1; version && part >= 0; part--) {
        free(path);
        path = path_of(m, version, part);
        if (mr_file_exists(path)) continue;
        free(path);
        path = NULL;
        break;
    }
    free(version);
    return path;
}

/* A reply with no length may have ended early, and is not kept. Any other would be no better next time. */
static bool check_file(const remote *file, const char *path, mr_error *err) {
    mr_gguf *gguf = mr_gguf_open_part(path, err);
    if (!gguf && file->bytes == MR_DOWNLOAD_ANY_SIZE) unlink(path);
    mr_gguf_close(gguf);
    return gguf != NULL;
}

static bool fetch_file(remote *file, const char *path, mr_error *err) {
    if (mr_file_exists(path)) return check_file(file, path, err) || mr_fail_in(err, "%s", file->url.shown);
    if (!mr_cache_prepare(path, err)) return false;
    mr_log(MR_LOG_INFO, "downloading %s", file->url.shown);
    mr_download download = {file->http,
                            file->url.whole,
                            .label = file->url.file_name,
                            .bytes = file->bytes,
                            .check_reply = check_reply,
                            .context = file};
    return (mr_download_run(&download, path, err) && check_file(file, path, err)) ||
           mr_fail_in(err, "%s", file->url.shown);
}

static bool fetch_version(const model *m, const char *version, mr_error *err) {
    char *lock_path = mr_sprintf("%s/%s.lock", m->folder, version);
    int lock =
        mr_file_make_parent(lock_path, err) ? mr_file_lock(lock_path, "downloading the model", err) : -1;
    bool ok = lock >= 0 || mr_cache_unwritable(err);
    for (int part = 0; ok && part < m->n_files; part++) {
        char *path = path_of(m, version, part);
        ok = fetch_file(&m->files[part], path, err);
        free(path);
    }
    ok = ok && (mr_hub_write_ref(m->ref, version, err) || mr_cache_unwritable(err));
    if (lock >= 0) close(lock);
    free(lock_path);
    return ok;
}

static char *resolve(const model *m, bool update, mr_error *err) {
    char *cached = find_cached(m);
    if (cached && !update) return cached;
    char *version = ask_version(m, cached ? MR_MAX_DOWNLOAD_TRIES / 2 : MR_MAX_DOWNLOAD_TRIES, err);
    if (!version && cached && err->status == MR_UNAVAILABLE) {
        mr_log(MR_LOG_WARNING, "%s; using the cached file", err->message);
        return cached;
    }
    char *path = version ? path_of(m, version, 0) : NULL;
    if (path && !mr_str_is(mr_str_of(cached), path) && !fetch_version(m, version, err)) {
        free(path);
        path = NULL;
    }
    free(version);
    free(cached);
    return path;
}

static bool describe(model *m, const char *url, mr_http *http, mr_error *err) {
    mr_url_parts first;
    if (!mr_url_parse(url, 0, &first, err)) return false;
    int n_parts = mr_gguf_parts_named(first.file_name);
    char *address = mr_url_digest(first.shown), *query = mr_url_digest(first.selection);
    char *name = mr_sprintf("urls/%s", address);
    m->folder = mr_cache_folder(name, err);
    m->ref = m->folder ? mr_sprintf("%s/%s.ref", m->folder, query) : NULL;
    bool ok = m->folder && (n_parts <= MR_MAX_MODEL_PARTS ||
                            mr_fail(err, MR_BAD_INPUT, "the model has over %d parts", MR_MAX_MODEL_PARTS));
    m->files = mr_alloc((size_t)n_parts, sizeof *m->files);
    for (; ok && m->n_files < n_parts; m->n_files++) {
        m->files[m->n_files] = (remote){.http = http, .is_split = n_parts > 1};
        ok = mr_url_parse(url, m->n_files, &m->files[m->n_files].url, err);
    }
    if (!ok) mr_error_prefix(err, "%s", first.shown);
    free(name);
    free(query);
    free(address);
    mr_url_parts_free(&first);
    return ok;
}

char *mr_url_resolve(const char *url, bool update, mr_error *err) {
    model m = {0};
    mr_http *http = mr_http_create();
    char *path = describe(&m, url, http, err) ? resolve(&m, update, err) : NULL;
    for (remote *file = m.files; file && file < m.files + m.n_files; file++) {
        mr_url_parts_free(&file->url);
        mr_buf_free(&file->head);
        free(file->validator);
    }
    free(m.files);
    free(m.ref);
    free(m.folder);
    mr_http_destroy(http);
    return path;
}
