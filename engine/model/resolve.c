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
#include "engine/model/cache.h"
#include "engine/model/hub_gguf.h"
#include "engine/model/json_file.h"
#include "engine/model/safetensors.h"

/* ---- The cache of converted models ---- */

static char *converted_path(const char *folder, const char *key, mr_quant quant) {
    return mr_sprintf("%s/%s-%s-v%d.gguf", folder, key, mr_quant_name(quant), MR_CONVERT_VERSION);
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
    if (!mr_cache_prepare(path, err)) return false;
    char *lock_path = mr_sprintf("%s.lock", path);
    int lock = mr_file_lock(lock_path, "converting the model", err);
    bool ok = lock < 0 ? mr_cache_unwritable(err) : mr_file_exists(path) || convert(source, quant, path, err);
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

/* Reading the weights to hash them would cost as much as converting them. The time of last change catches a
 * file that was replaced by one of the same size and date, as in images that fix every date. */
static uint64_t hash_file(int folder, const char *name) {
    struct stat file;
    if (fstatat(folder, name, &file, 0) != 0) return 0;
    int64_t facts[] = {file.st_size,         (int64_t)file.st_ino, file.st_mtim.tv_sec,
                       file.st_mtim.tv_nsec, file.st_ctim.tv_sec,  file.st_ctim.tv_nsec};
    return mr_hash(mr_hash(0, name, strlen(name)), facts, sizeof facts);
}

static bool hash_folder(const char *path, uint64_t *sum, mr_error *err) {
    DIR *folder = opendir(path);
    if (!folder) return mr_file_fail(err, "read", path);
    int fd = dirfd(folder);
    for (const struct dirent *entry = readdir(folder); fd >= 0 && entry; entry = readdir(folder)) {
        const char *ending = strrchr(entry->d_name, '.');
        if (ending && (strcmp(ending, ".json") == 0 || strcmp(ending, ".safetensors") == 0))
            *sum += hash_file(fd, entry->d_name);
    }
    for (const char *const *name = mr_convert_side_files; fd >= 0 && *name; name++)
        *sum += hash_file(fd, *name);
    closedir(folder);
    return true;
}

static char *convert_folder(const char *source, mr_quant quant, mr_error *err) {
    uint64_t hash = 0;
    char *cache = hash_folder(source, &hash, err) ? mr_cache_folder("folders", err) : NULL;
    if (!cache) return NULL;
    char *key = mr_sprintf("%016" PRIx64, hash), *path = converted_path(cache, key, quant);
    free(key);
    free(cache);
    return keep_if(convert_once(source, quant, path, err), path);
}

bool mr_resolve_check_folder(const char *folder, mr_error *err) {
    return mr_folder_has(folder, "config.json") ||
           mr_fail(err, MR_BAD_INPUT,
                   "%s is a folder with no config.json: name a GGUF file, or a Hugging Face model's folder",
                   folder);
}

char *mr_resolve_folder(const char *folder, mr_quant quant, mr_error *err) {
    if (!mr_resolve_check_folder(folder, err)) return NULL;
    char *path = convert_folder(folder, quant, err);
    if (!path) mr_error_prefix(err, "%s", folder);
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
    bool ok =
        mr_file_exists(path) || (mr_cache_prepare(path, err) && fetch_model(hub, snapshot, &is_whole, err));
    if (ok && !is_whole) {
        free(path);
        path = convert_folder(snapshot, quant, err);
    } else {
        ok = ok && convert_once(snapshot, quant, path, err) &&
             (!ref || mr_hub_write_ref(ref, mr_hub_commit(hub), err) || mr_cache_unwritable(err));
    }
    free(snapshot);
    return keep_if(ok, path);
}

/* ---- A repository of either kind ---- */

typedef struct {
    mr_remote_model model; /* with its defaults filled in */
    char *cache;           /* of its converted files; NULL if there is no home */
    char *ref;             /* in that cache; NULL for a pinned commit with no tag */
    char *commit;          /* that was last converted, or is pinned; may be NULL */
    mr_hub *hub;           /* NULL if there is no home */
    mr_error no_cache, no_hub;
} request;

static bool check_names(const mr_remote_model *model, mr_error *err) {
    if (!mr_hub_is_repo(model->repo)) return mr_fail(err, MR_BAD_USAGE, "a repository is named ORG/NAME");
    if (model->tag && !mr_hub_is_tag(model->tag)) {
        return mr_fail(err, MR_BAD_USAGE, "after ORG/NAME and a colon comes a type, such as Q4_K_M");
    }
    if (model->revision && !mr_hub_is_inner_path(model->revision)) {
        return mr_fail(err, MR_BAD_USAGE, "\"%s\" is not a branch, a tag or a commit", model->revision);
    }
    return !model->file || mr_hub_is_inner_path(model->file) ||
           mr_fail(err, MR_BAD_USAGE, "\"%s\" is not a path inside a repository", model->file);
}

static void open_request(request *r, const mr_remote_model *given) {
    mr_remote_model *model = &r->model;
    *r = (request){.model = *given};
    if (!model->revision) model->revision = "main";
    if (model->quant == MR_QUANT_NONE)
        model->quant = model->tag ? mr_quant_find(model->tag) : MR_DEFAULT_QUANT;
    char *name = mr_hub_folder_name(model->repo);
    r->cache = mr_cache_folder(name, &r->no_cache);
    r->hub = mr_hub_open(model->repo, model->revision, &r->no_hub);
    free(name);
    if (!r->cache || model->quant == MR_QUANT_NONE) return;
    /* A tag means the publisher's file where there is one, whatever was converted under another name. */
    const char *by = model->tag ? "tag-" : "";
    if (model->tag || !mr_hub_is_commit(model->revision))
        r->ref = mr_sprintf("%s/refs/%s/%s%s", r->cache, model->revision, by, mr_quant_name(model->quant));
    r->commit = r->ref ? mr_hub_read_ref(r->ref) : mr_strdup(model->revision);
}

static char *close_request(request *r, char *path, mr_error *err) {
    mr_hub_close(r->hub);
    free(r->commit);
    free(r->ref);
    free(r->cache);
    if (!path) mr_error_prefix(err, "%s", r->model.repo);
    return path;
}

static char *failed(const mr_error *cause, mr_error *err) {
    *err = *cause;
    return NULL;
}

static char *converted_before(const request *r) {
    char *path = r->commit ? converted_path(r->cache, r->commit, r->model.quant) : NULL;
    return keep_if(path && mr_file_exists(path), path);
}

static char *convert_newest(request *r, mr_error *err) {
    if (!r->cache) return failed(&r->no_cache, err);
    if (!mr_hub_update(r->hub, "config.json", r->commit, err)) return NULL;
    return convert_commit(r->hub, r->cache, r->ref, r->model.quant, err);
}

/* The list of its files says whether a repository has GGUF files to choose from, or safetensors to convert.
 * Without one, from a mirror say, it is taken for the latter. `chosen` is an earlier choice, or NULL. */
static char *choose_newest(request *r, const char *chosen, mr_error *err) {
    const char *tag = r->model.tag;
    bool can_convert = r->model.quant != MR_QUANT_NONE;
    json_t *names = NULL;
    if (!mr_hub_list(r->hub, chosen ? NULL : r->commit, &names, err)) {
        return err->status == MR_BAD_INPUT && !tag && !chosen ? convert_newest(r, err) : NULL;
    }
    if (!names && chosen) return mr_strdup(chosen);
    if (!names && can_convert) return convert_newest(r, err);
    if (!names) {
        mr_error_set(err, MR_UNAVAILABLE, "no file of type %s is cached, and the hub cannot be asked", tag);
        return NULL;
    }
    bool has_weights = mr_hub_lists(names, MR_SAFETENSORS_FILE) || mr_hub_lists(names, MR_SAFETENSORS_INDEX);
    const char *name = tag || !has_weights ? mr_hub_gguf_choose(names, tag, err) : NULL;
    char *path = NULL;
    if (name) {
        path = mr_hub_gguf_fetch_chosen(r->hub, tag, name, err);
    } else if (has_weights && can_convert) {
        path = convert_newest(r, err);
        if (path) mr_hub_gguf_forget(r->hub, tag);
    }
    json_decref(names);
    return path;
}

static char *resolve(request *r, bool only_convert, mr_error *err) {
    const mr_remote_model *model = &r->model;
    bool may_be_stale = model->update && !mr_hub_is_commit(model->revision);
    if (model->file)
        return r->hub ? mr_hub_gguf_fetch_named(r->hub, model->file, may_be_stale, err)
                      : failed(&r->no_hub, err);

    char *chosen = r->hub && !only_convert ? mr_hub_gguf_chosen_before(r->hub, model->tag) : NULL;
    if (chosen && !may_be_stale) return chosen;
    char *path = may_be_stale ? NULL : converted_before(r);
    if (!path && !r->hub) return failed(r->cache ? &r->no_hub : &r->no_cache, err);
    if (!path) path = only_convert ? convert_newest(r, err) : choose_newest(r, chosen, err);
    free(chosen);
    return path;
}

char *mr_resolve_remote(const mr_remote_model *model, mr_error *err) {
    if (!check_names(model, err)) return NULL;
    request r;
    open_request(&r, model);
    return close_request(&r, resolve(&r, model->quant != MR_QUANT_NONE, err), err);
}

char *mr_resolve_snapshot(const mr_remote_model *model, mr_error *err) {
    if (!check_names(model, err)) return NULL;
    request r;
    open_request(&r, model);
    if (!r.hub) return close_request(&r, failed(&r.no_hub, err), err);
    bool is_whole = true, ok = mr_hub_update(r.hub, "config.json", NULL, err);
    char *snapshot = ok ? mr_hub_snapshot(r.hub) : NULL;
    return close_request(&r, keep_if(ok && fetch_model(r.hub, snapshot, &is_whole, err), snapshot), err);
}
