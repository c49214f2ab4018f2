#include "engine/model/hub_client.h"

#include <string.h>

#include "base/alloc.h"
#include "engine/model/download.h"
#include "engine/model/json_file.h"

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
        return mr_fail(err, MR_BAD_INPUT,
                       "the repository is gated: accept its terms on its page, huggingface.co/%s, and %s",
                       client->repo, advice);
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

static bool check_reply(void *client, int status, mr_error *err) {
    return status / 100 == 2 || explain(client, status, err);
}

static bool send_request(mr_hub_client *client, const mr_http_request *request, int *status, mr_error *err) {
    if (mr_http_send(client->http, request, status, err)) return true;
    return err->status == MR_BAD_USAGE ? mr_fail_in(err, "HF_ENDPOINT") : false;
}

static bool check_commit(const char *revision, const char *commit, mr_error *err) {
    return !mr_hub_is_hex(revision, MR_HUB_COMMIT_DIGITS) || strcmp(revision, commit) == 0 ||
           mr_fail(err, MR_BAD_INPUT, "asked for commit %s, the hub answered with %s", revision, commit);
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
    if (!send_request(client, &request, &status, err)) return false;
    if (status < 400) return parse_file(client, file, err);
    file->surely_absent = error_code_is(client, "EntryNotFound");
    return file->surely_absent || (status == 404 && !mr_http_header(client->http, "X-Error-Code")) ||
           explain(client, status, err);
}

bool mr_hub_client_stat(mr_hub_client *client, const char *revision, const char *name, int n_tries,
                        mr_hub_file *file, mr_error *err) {
    char *url = file_url(client, revision, name);
    bool ok = stat_once(client, url, file, err);
    for (int n_failures = 1; !ok && mr_download_wait(client->http, n_failures, n_tries, err); n_failures++) {
        ok = stat_once(client, url, file, err);
    }
    free(url);
    return ok && (!file->exists || check_commit(revision, file->commit, err));
}

/* ---- Listing ---- */

static bool take_listing(void *context, int status, mr_str bytes, mr_error *err) {
    (void)status;
    mr_buf *text = context;
    mr_buf_add_str(text, bytes);
    return text->size <= MR_MAX_MODEL_JSON_BYTES ||
           mr_fail(err, MR_BAD_INPUT, "the list of its files is over %d MiB", MR_MAX_MODEL_JSON_BYTES >> 20);
}

static json_t *list_once(mr_hub_client *client, const char *url, mr_error *err) {
    mr_buf text = {0};
    mr_http_request request = {url, client->token, .on_body = take_listing, .context = &text};
    int status = 0;
    json_t *reply = NULL;
    if (send_request(client, &request, &status, err) && check_reply(client, status, err)) {
        reply = mr_json_file_parse(mr_buf_str(&text), err);
        if (!reply) mr_error_prefix(err, "the list of its files");
    }
    mr_buf_free(&text);
    return reply;
}

json_t *mr_hub_client_list(mr_hub_client *client, const char *revision, int n_tries, mr_hub_commit_id commit,
                           mr_error *err) {
    mr_buf url = {0};
    mr_buf_printf(&url, "%s/api/models/%s/revision/", client->endpoint, client->repo);
    mr_http_add_segment(&url, mr_str_of(revision));
    json_t *reply = list_once(client, url.data, err), *names = NULL;
    for (int n_failures = 1; !reply && mr_download_wait(client->http, n_failures, n_tries, err);
         n_failures++) {
        reply = list_once(client, url.data, err);
    }
    mr_buf_free(&url);
    if (!reply) return NULL;

    const char *given = json_string_value(json_object_get(reply, "sha"));
    const json_t *files = json_object_get(reply, "siblings");
    if (!mr_hub_is_hex(given, MR_HUB_COMMIT_DIGITS) || !json_is_array(files)) {
        mr_error_set(err, MR_BAD_INPUT,
                     "the reply has no valid list of files: check that HF_ENDPOINT is a model hub");
    } else if (check_commit(revision, given, err)) {
        memcpy(commit, given, sizeof(mr_hub_commit_id));
        names = json_array();
        for (size_t i = 0; i < json_array_size(files); i++) {
            json_t *name = json_object_get(json_array_get(files, i), "rfilename");
            if (json_is_string(name)) json_array_append(names, name);
        }
    }
    json_decref(reply);
    return names;
}

/* ---- Downloading ---- */

bool mr_hub_client_download(mr_hub_client *client, const char *name, const mr_hub_file *file,
                            const char *path, mr_error *err) {
    char *url = file_url(client, file->commit, name);
    mr_download download = {client->http, url,        client->token, name,
                            file->bytes,  file->hash, check_reply,   client};
    bool ok = mr_download_run(&download, path, err);
    free(url);
    return ok;
}
