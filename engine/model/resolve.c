#include "engine/model/resolve.h"

#include <dirent.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/host.h"
#include "base/log.h"
#include "engine/model/hub.h"
#include "engine/model/json_file.h"
#include "engine/model/safetensors.h"

/* ---- The cache of converted models ---- */

static char *cache_folder(const char *name, mr_error *err) {
    const char *given = mr_setting("MILLRACE_CACHE");
    char *cache = given ? mr_strdup(given) : mr_user_cache_folder("millrace");
    char *folder = cache ? mr_sprintf("%s/%s", cache, name) : NULL;
    if (!folder) mr_error_set(err, MR_BAD_USAGE, "there is no home folder to keep it in: set MILLRACE_CACHE");
    free(cache);
    return folder;
}

static char *converted_path(const char *folder, const char *key, mr_quant quant) {
    return mr_sprintf("%s/%s-%s-v%d.gguf", folder, key, mr_quant_name(quant), MR_CONVERT_VERSION);
}

static bool unwritable(mr_error *err) {
    return mr_fail_in(err, "the model cache cannot be written (MILLRACE_CACHE moves it)");
}

/* Also worth knowing before a long download. */
static bool prepare(const char *path, mr_error *err) {
    char *folder = mr_sprintf("%.*s", (int)(strrchr(path, '/') - path), path);
    bool ok = mr_file_make_folders(folder, err) &&
              (access(folder, W_OK) == 0 || mr_file_fail(err, "write", folder));
    free(folder);
    return ok || unwritable(err);
}

static bool convert(const char *source, mr_quant quant, const char *path, mr_error *err) {
    mr_log(MR_LOG_INFO, "converting the model to %s, once: %s", mr_quant_name(quant), path);
    mr_new_file_remove_leftovers(path);
    mr_pool *pool = mr_pool_create(mr_host_cpu_count(), err);
    bool ok = pool && mr_convert(source, quant, path, pool, err);
    mr_pool_destroy(pool);
    return ok;
}

static bool convert_once(const char *source, mr_quant quant, const char *path, mr_error *err) {
    if (mr_file_exists(path)) return true;
    if (!prepare(path, err)) return false;
    char *lock_path = mr_sprintf("%s.lock", path);
    int lock = mr_file_lock(lock_path, "converting the model", err);
    bool ok = lock < 0 ? unwritable(err) : mr_file_exists(path) || convert(source, quant, path, err);
    if (lock >= 0) {
        unlink(lock_path); /* those who wait on it see that, and lock a new one */
        close(lock);
    }
    free(lock_path);
    return ok;
}

static char *keep_if(bool ok, char *path) {
    if (ok) return path;
    free(path);
    return NULL;
}

/* ---- A local folder ---- */

static bool is_model_file(const char *name) {
    const char *ending = strrchr(name, '.');
    return ending && (strcmp(ending, ".json") == 0 || strcmp(ending, ".jinja") == 0 ||
                      strcmp(ending, ".safetensors") == 0);
}

/* Reading the weights to hash them would cost as much as converting them. The time of last change catches a
 * file that was replaced by one of the same size and date, as in images that fix every date. */
static bool hash_folder(const char *path, uint64_t *sum, mr_error *err) {
    DIR *folder = opendir(path);
    if (!folder) return mr_file_fail(err, "read", path);
    int fd = dirfd(folder);
    for (const struct dirent *entry = readdir(folder); fd >= 0 && entry; entry = readdir(folder)) {
        struct stat file;
        if (!is_model_file(entry->d_name) || fstatat(fd, entry->d_name, &file, 0) != 0) continue;
        int64_t facts[] = {file.st_size,         (int64_t)file.st_ino, file.st_mtim.tv_sec,
                           file.st_mtim.tv_nsec, file.st_ctim.tv_sec,  file.st_ctim.tv_nsec};
        *sum += mr_hash(mr_hash(0, entry->d_name, strlen(entry->d_name)), facts, sizeof facts);
    }
    closedir(folder);
    return true;
}

static char *convert_folder(const char *source, mr_quant quant, mr_error *err) {
    uint64_t hash = 0;
    char *cache = hash_folder(source, &hash, err) ? cache_folder("folders", err) : NULL;
    if (!cache) return NULL;
    char *key = mr_sprintf("%016" PRIx64, hash), *path = converted_path(cache, key, quant);
    free(key);
    free(cache);
    return keep_if(convert_once(source, quant, path, err), path);
}

char *mr_resolve_folder(const char *folder, mr_quant quant, mr_error *err) {
    if (!mr_folder_has(folder, "config.json")) {
        mr_error_set(err, MR_BAD_INPUT,
                     "%s is a folder with no config.json: name a GGUF file, or a Hugging Face model's folder",
                     folder);
        return NULL;
    }
    char *path = convert_folder(folder, quant, err);
    if (!path) mr_error_prefix(err, "%s", folder);
    return path;
}

/* ---- A GGUF file in a repository ---- */

static char *snapshot_file(const mr_hub *hub, const char *name) {
    char *snapshot = mr_hub_snapshot(hub), *path = mr_sprintf("%s/%s", snapshot, name);
    free(snapshot);
    return path;
}

static char *resolve_file(const mr_remote_model *model, mr_error *err) {
    mr_hub *hub = mr_hub_open(model->repo, model->revision, err);
    if (!hub) return NULL;
    char *path = mr_hub_commit(hub) && !model->update ? snapshot_file(hub, model->file) : NULL;
    path = keep_if(path && mr_file_exists(path), path);
    if (!path && mr_hub_update(hub, model->file, NULL, err) && mr_hub_fetch(hub, model->file, NULL, err) &&
        mr_hub_remember(hub, err)) {
        path = snapshot_file(hub, model->file);
    }
    mr_hub_close(hub);
    return path;
}

/* ---- A repository of safetensors ---- */

/* With no model.safetensors and no index, conversion says what is missing. */
static bool fetch_weights(mr_hub *hub, const char *snapshot, mr_error *err) {
    mr_hub_presence single = MR_HUB_UNKNOWN, index = MR_HUB_UNKNOWN;
    if (!mr_hub_fetch(hub, MR_SAFETENSORS_FILE, &single, err)) return false;
    if (single == MR_HUB_PRESENT) return true;
    if (!mr_hub_fetch(hub, MR_SAFETENSORS_INDEX, &index, err)) return false;
    if (index != MR_HUB_PRESENT)
        return single == MR_HUB_ABSENT || mr_hub_fetch(hub, MR_SAFETENSORS_FILE, NULL, err);

    json_t *shards = mr_safetensors_shards(snapshot, err);
    bool ok = shards != NULL;
    for (void *at = json_object_iter(shards); ok && at; at = json_object_iter_next(shards, at)) {
        ok = mr_hub_fetch(hub, json_object_iter_key(at), NULL, err);
    }
    json_decref(shards);
    return ok;
}

/* *is_whole says whether the snapshot surely has each file of the commit that conversion would read. */
static bool fetch_model(mr_hub *hub, const char *snapshot, bool *is_whole, mr_error *err) {
    *is_whole = true;
    if (!mr_hub_fetch(hub, "config.json", NULL, err)) return false;
    for (const char *const *name = mr_convert_side_files; *name; name++) {
        mr_hub_presence presence = MR_HUB_UNKNOWN;
        if (!mr_hub_fetch(hub, *name, &presence, err)) return false;
        if (presence != MR_HUB_UNKNOWN) continue;
        mr_log(MR_LOG_WARNING, "%s is not cached and the hub cannot be asked: taking it that there is none",
               *name);
        *is_whole = false;
    }
    return mr_convert_check(snapshot, err) && fetch_weights(hub, snapshot, err) && mr_hub_remember(hub, err);
}

/* Only a whole snapshot may be cached under its commit, where every later run would trust it. */
static char *convert_commit(mr_hub *hub, const char *cache, const char *ref, mr_quant quant, mr_error *err) {
    char *snapshot = mr_hub_snapshot(hub), *path = converted_path(cache, mr_hub_commit(hub), quant);
    bool is_whole = true;
    bool ok = mr_file_exists(path) || (prepare(path, err) && fetch_model(hub, snapshot, &is_whole, err));
    if (ok && !is_whole) {
        free(path);
        path = convert_folder(snapshot, quant, err);
    } else {
        ok = ok && convert_once(snapshot, quant, path, err) &&
             (!ref || mr_hub_write_ref(ref, mr_hub_commit(hub), err) || unwritable(err));
    }
    free(snapshot);
    return keep_if(ok, path);
}

static char *resolve_converted(const mr_remote_model *model, const char *cache, mr_error *err) {
    bool is_pinned = mr_hub_is_commit(model->revision);
    char *ref =
        is_pinned ? NULL : mr_sprintf("%s/refs/%s/%s", cache, model->revision, mr_quant_name(model->quant));
    char *commit = is_pinned ? mr_strdup(model->revision) : mr_hub_read_ref(ref);
    char *path = commit && (is_pinned || !model->update) ? converted_path(cache, commit, model->quant) : NULL;
    path = keep_if(path && mr_file_exists(path), path);
    mr_hub *hub = path ? NULL : mr_hub_open(model->repo, model->revision, err);
    if (hub && mr_hub_update(hub, "config.json", commit, err)) {
        path = convert_commit(hub, cache, ref, model->quant, err);
    }
    mr_hub_close(hub);
    free(commit);
    free(ref);
    return path;
}

static bool check_names(const mr_remote_model *model, mr_error *err) {
    if (!mr_hub_is_repo(model->repo)) return mr_fail(err, MR_BAD_USAGE, "a repository is named ORG/NAME");
    if (!mr_hub_is_inner_path(model->revision)) {
        return mr_fail(err, MR_BAD_USAGE, "\"%s\" is not a branch, a tag or a commit", model->revision);
    }
    return !model->file || mr_hub_is_inner_path(model->file) ||
           mr_fail(err, MR_BAD_USAGE, "\"%s\" is not a path inside a repository", model->file);
}

char *mr_resolve_remote(const mr_remote_model *model, mr_error *err) {
    mr_remote_model full = *model;
    char *path = NULL;
    if (!full.revision) full.revision = "main";
    bool is_valid = check_names(&full, err);
    if (is_valid && full.file) {
        path = resolve_file(&full, err);
    } else if (is_valid) {
        char *name = mr_hub_folder_name(full.repo), *cache = cache_folder(name, err);
        if (cache) path = resolve_converted(&full, cache, err);
        free(cache);
        free(name);
    }
    if (!path) mr_error_prefix(err, "%s", model->repo);
    return path;
}
