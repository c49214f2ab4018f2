#include "engine/model/hub.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "engine/model/cache.h"
#include "engine/model/hub_client.h"

enum { SMALL_FILE_BYTES = 1 << 14, LOGGED_DOWNLOAD_BYTES = 10000000 };

struct mr_hub {
    char *repo, *revision;
    char *folder, *locks, *ref; /* paths */
    char *commit;
    bool is_settled;         /* the commit is known to be the revision's */
    mr_hub_client *client;   /* made when first needed */
    const char *why_offline; /* NULL while the hub may be asked */
};

/* ---- Names ---- */

bool mr_hub_is_repo(const char *text) {
    const char *slash = strchr(text, '/');
    for (const char *at = text; *at; at++) {
        bool starts_part = at == text || at - 1 == slash;
        if (!isalnum((unsigned char)*at) && *at != '_' &&
            (starts_part || (at != slash && !strchr("-.", *at)))) {
            return false;
        }
    }
    return slash && slash[1] && !strstr(text, "--") && !strstr(text, "..");
}

char *mr_hub_folder_name(const char *repo) {
    int org_size = (int)strcspn(repo, "/");
    return mr_sprintf("models--%.*s--%s", org_size, repo, repo + org_size + 1);
}

bool mr_hub_is_inner_path(const char *text) {
    char *wrapped = mr_sprintf("/%s/", text);
    bool inside = !strstr(wrapped, "//") && !strstr(wrapped, "/./") && !strstr(wrapped, "/../");
    free(wrapped);
    return inside;
}

bool mr_hub_is_commit(const char *text) {
    return mr_hub_is_hex(text, MR_HUB_COMMIT_DIGITS);
}

/* ---- Settings ---- */

/* The variable's path, or else `name` in the client's home. The client expands "~", which no shell does in a
 * container's settings. */
static char *path_setting(const char *variable, const char *name) {
    const char *own = mr_setting(variable), *path = own ? own : mr_setting("HF_HOME");
    char *home = NULL;
    if (!path) {
        home = mr_user_cache_folder("huggingface");
    } else if (strncmp(path, "~/", 2) == 0 && mr_setting("HOME")) {
        home = mr_sprintf("%s%s", mr_setting("HOME"), path + 1);
    } else {
        home = mr_strdup(path);
    }
    if (own || !home) return home;
    char *inside = mr_sprintf("%s/%s", home, name);
    free(home);
    return inside;
}

static bool is_offline(void) {
    static const char *const truths[] = {"1", "on", "yes", "true"};
    const char *value = mr_setting("HF_HUB_OFFLINE");
    for (size_t i = 0; value && i < MR_COUNT(truths); i++) {
        if (strcasecmp(value, truths[i]) == 0) return true;
    }
    return false;
}

/* Returns the text without the white space around it, in place. */
static const char *trim(mr_buf *text) {
    while (text->size && isspace((unsigned char)text->data[text->size - 1]))
        mr_buf_truncate(text, text->size - 1);
    const char *start = mr_buf_str(text).data;
    return start + strspn(start, " \t\r\n");
}

static bool connect_client(mr_hub *hub, mr_error *err) {
    if (hub->client) return true;
    const char *endpoint = mr_setting("HF_ENDPOINT"), *given = mr_setting("HF_TOKEN");
    char *path = path_setting("HF_TOKEN_PATH", "token");
    mr_buf text = {0};
    bool ok = true;
    if (given) {
        mr_buf_add_text(&text, given);
    } else if (path && mr_file_exists(path)) {
        ok = mr_file_read(path, SMALL_FILE_BYTES, &text, err);
    }
    const char *token = trim(&text);
    for (const char *at = token; ok && *at; at++) {
        if (isgraph((unsigned char)*at)) continue;
        ok = mr_fail(err, MR_BAD_USAGE, "%s holds a character that no token has", given ? "HF_TOKEN" : path);
    }
    if (ok) {
        hub->client = mr_hub_client_create(endpoint ? endpoint : "https://huggingface.co",
                                           *token ? token : NULL, hub->repo);
    }
    mr_buf_free(&text);
    free(path);
    return ok;
}

/* ---- Revisions ---- */

char *mr_hub_read_ref(const char *path) {
    mr_buf text = {0};
    mr_error ignored; /* a ref that cannot be read is asked for again */
    const char *content = mr_file_read(path, SMALL_FILE_BYTES, &text, &ignored) ? trim(&text) : NULL;
    char *commit = mr_hub_is_commit(content) ? mr_strdup(content) : NULL;
    mr_buf_free(&text);
    return commit;
}

bool mr_hub_write_ref(const char *path, const char *commit, mr_error *err) {
    mr_buf old = {0};
    mr_error ignored;
    bool unchanged =
        mr_file_read(path, SMALL_FILE_BYTES, &old, &ignored) && mr_str_is(mr_buf_str(&old), commit);
    mr_buf_free(&old);
    return unchanged || (mr_file_make_parent(path, err) && mr_file_write(path, mr_str_of(commit), err));
}

static bool unwritable(mr_error *err) {
    return mr_fail_in(err, "the download cache cannot be written (HF_HOME or HF_HUB_CACHE moves it)");
}

mr_hub *mr_hub_open(const char *repo, const char *revision, mr_error *err) {
    char *cache = path_setting("HF_HUB_CACHE", "hub");
    if (!cache) {
        mr_error_set(err, MR_BAD_USAGE, "there is no home folder to download to: set HF_HOME");
        return NULL;
    }
    char *name = mr_hub_folder_name(repo);
    mr_hub *hub = mr_alloc(1, sizeof *hub);
    hub->repo = mr_strdup(repo);
    hub->revision = mr_strdup(revision);
    hub->folder = mr_sprintf("%s/%s", cache, name);
    hub->locks = mr_sprintf("%s/.locks/%s", cache, name);
    hub->ref = mr_sprintf("%s/refs/%s", hub->folder, revision);
    hub->is_settled = mr_hub_is_commit(revision);
    hub->commit = hub->is_settled ? mr_strdup(revision) : mr_hub_read_ref(hub->ref);
    hub->why_offline = is_offline() ? "HF_HUB_OFFLINE forbids downloads" : NULL;
    free(name);
    free(cache);
    return hub;
}

void mr_hub_close(mr_hub *hub) {
    if (!hub) return;
    mr_hub_client_destroy(hub->client);
    free(hub->repo);
    free(hub->revision);
    free(hub->folder);
    free(hub->locks);
    free(hub->ref);
    free(hub->commit);
    free(hub);
}

const char *mr_hub_commit(const mr_hub *hub) {
    return hub->commit;
}

char *mr_hub_snapshot(const mr_hub *hub) {
    return mr_sprintf("%s/snapshots/%s", hub->folder, hub->commit);
}

static bool not_cached(const mr_hub *hub, const char *name, mr_error *err) {
    return mr_fail(err, MR_UNAVAILABLE, "%s is not in %s, and %s", name, hub->folder, hub->why_offline);
}

static bool not_found(const mr_hub *hub, const char *name, mr_error *err) {
    bool is_config = strcmp(name, "config.json") == 0;
    return mr_fail(
        err, MR_BAD_INPUT, "the hub has no %s at revision %s: check the names%s", name, hub->revision,
        is_config ? "; in a repository of GGUF files, choose one with --hf-file or ORG/NAME:TYPE" : "");
}

static void set_commit(mr_hub *hub, const char *commit) {
    free(hub->commit);
    hub->commit = mr_strdup(commit);
}

/* With a commit in the cache, a hub that is down is not waited for as long. */
static int count_tries(const mr_hub *hub) {
    return hub->commit ? MR_MAX_DOWNLOAD_TRIES / 2 : MR_MAX_DOWNLOAD_TRIES;
}

static bool go_offline(mr_hub *hub, const mr_error *err) {
    if (err->status != MR_UNAVAILABLE || !hub->commit) return false;
    mr_log(MR_LOG_WARNING, "%s; using the cached commit %s of %s", err->message, hub->commit, hub->repo);
    hub->why_offline = "the hub cannot be reached";
    return true;
}

bool mr_hub_update(mr_hub *hub, const char *name, const char *fallback, mr_error *err) {
    if (hub->is_settled) return true;
    if (fallback) set_commit(hub, fallback);
    if (hub->why_offline) return hub->commit || not_cached(hub, name, err);
    if (!connect_client(hub, err)) return false;

    mr_hub_file file;
    if (!mr_hub_client_stat(hub->client, hub->revision, name, count_tries(hub), &file, err)) {
        return go_offline(hub, err);
    }
    if (!file.exists) return not_found(hub, name, err);
    set_commit(hub, file.commit);
    return true;
}

bool mr_hub_list(mr_hub *hub, const char *fallback, json_t **names, mr_error *err) {
    *names = NULL;
    if (fallback && !hub->is_settled) set_commit(hub, fallback);
    if (hub->why_offline) return hub->commit || not_cached(hub, "the model", err);
    if (!connect_client(hub, err)) return false;

    mr_hub_commit_id commit;
    *names = mr_hub_client_list(hub->client, hub->revision, count_tries(hub), commit, err);
    if (!*names) return go_offline(hub, err);
    set_commit(hub, commit);
    hub->is_settled = true;
    return true;
}

static char *note_path(const mr_hub *hub, const char *tag) {
    return mr_sprintf("%s/.chosen/%s/%s", hub->folder, hub->revision, tag);
}

char *mr_hub_recall(mr_hub *hub, const char *tag) {
    char *path = note_path(hub, tag), *name = NULL;
    mr_buf text = {0};
    mr_error ignored; /* the hub is asked again */
    if (mr_file_read(path, SMALL_FILE_BYTES, &text, &ignored) && text.size > MR_HUB_COMMIT_DIGITS) {
        const char *rest = text.data + MR_HUB_COMMIT_DIGITS + 1;
        text.data[MR_HUB_COMMIT_DIGITS] = '\0';
        if (mr_hub_is_commit(text.data) && mr_hub_is_inner_path(rest)) name = mr_strdup(rest);
    }
    if (name) set_commit(hub, text.data);
    mr_buf_free(&text);
    free(path);
    return name;
}

bool mr_hub_note(const mr_hub *hub, const char *tag, const char *name, mr_error *err) {
    char *path = note_path(hub, tag), *note = name ? mr_sprintf("%s/%s", hub->commit, name) : NULL;
    if (!note) unlink(path);
    bool ok = !note || mr_hub_write_ref(path, note, err) || unwritable(err);
    free(note);
    free(path);
    return ok;
}

bool mr_hub_remember(const mr_hub *hub, mr_error *err) {
    return hub->why_offline || mr_hub_is_commit(hub->revision) ||
           mr_hub_write_ref(hub->ref, hub->commit, err) || unwritable(err);
}

/* ---- Files ---- */

static bool link_blob(const char *link, const char *name, const char *hash, mr_error *err) {
    if (mr_file_exists(link)) return true;
    mr_buf target = {0};
    for (const char *at = strchr(name, '/'); at; at = strchr(at + 1, '/')) mr_buf_add_text(&target, "../");
    mr_buf_printf(&target, "../../blobs/%s", hash);
    unlink(link); /* one whose blob was removed */
    bool ok = symlink(target.data, link) == 0 || mr_file_fail(err, "link", link);
    mr_buf_free(&target);
    return ok;
}

static bool download(mr_hub *hub, const char *name, const mr_hub_file *file, const char *link,
                     mr_error *err) {
    char *blob = mr_sprintf("%s/blobs/%s", hub->folder, file->hash);
    char *lock_path = mr_sprintf("%s/%s.lock", hub->locks, file->hash);
    int lock = -1;
    if (mr_file_make_parent(blob, err) && mr_file_make_parent(link, err) &&
        mr_file_make_parent(lock_path, err)) {
        lock = mr_file_lock(lock_path, "downloading the model", err);
    }
    bool ok = lock >= 0 || unwritable(err);
    if (ok && !mr_file_exists(blob)) {
        mr_log(file->bytes >= LOGGED_DOWNLOAD_BYTES ? MR_LOG_INFO : MR_LOG_DEBUG,
               "downloading %s of %s (%.0f MB)", name, hub->repo, (double)file->bytes / 1e6);
        ok = mr_hub_client_download(hub->client, name, file, blob, err) || mr_fail_in(err, "%s", name);
    }
    ok = ok && (link_blob(link, name, file->hash, err) || unwritable(err));
    if (lock >= 0) close(lock);
    free(lock_path);
    free(blob);
    return ok;
}

static bool ask_for(mr_hub *hub, const char *name, const char *link, const char *mark,
                    mr_hub_presence *presence, mr_error *err) {
    mr_hub_file file;
    if (!connect_client(hub, err) ||
        !mr_hub_client_stat(hub->client, hub->commit, name, MR_MAX_DOWNLOAD_TRIES, &file, err)) {
        return false;
    }
    *presence = file.exists ? MR_HUB_PRESENT : MR_HUB_ABSENT;
    if (file.exists) return download(hub, name, &file, link, err);
    mr_error ignored; /* the mark only saves a request */
    if (file.surely_absent && mr_file_make_parent(mark, &ignored)) mr_file_write(mark, MR_STR(""), &ignored);
    return true;
}

bool mr_hub_fetch(mr_hub *hub, const char *name, mr_hub_presence *presence, mr_error *err) {
    char *link = mr_sprintf("%s/snapshots/%s/%s", hub->folder, hub->commit, name);
    char *mark = mr_sprintf("%s/.no_exist/%s/%s", hub->folder, hub->commit, name);
    mr_hub_presence found = mr_file_exists(link)   ? MR_HUB_PRESENT
                            : mr_file_exists(mark) ? MR_HUB_ABSENT
                                                   : MR_HUB_UNKNOWN;
    bool ok = found != MR_HUB_UNKNOWN || hub->why_offline || ask_for(hub, name, link, mark, &found, err);
    free(link);
    free(mark);
    if (presence) *presence = found;
    if (!ok || presence || found == MR_HUB_PRESENT) return ok;
    return found == MR_HUB_ABSENT ? not_found(hub, name, err) : not_cached(hub, name, err);
}
