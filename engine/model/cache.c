#include "engine/model/cache.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

#define WAY_OUT "set MILLRACE_CACHE (and HF_HOME, for a repository's files) to a folder that can be written"

const char *mr_setting(const char *variable) {
    const char *value = getenv(variable);
    return value && value[0] ? value : NULL;
}

char *mr_user_cache_folder(const char *name) {
    if (mr_setting("XDG_CACHE_HOME")) return mr_sprintf("%s/%s", mr_setting("XDG_CACHE_HOME"), name);
    return mr_setting("HOME") ? mr_sprintf("%s/.cache/%s", mr_setting("HOME"), name) : NULL;
}

char *mr_cache_folder(const char *name, mr_error *err) {
    const char *given = mr_setting("MILLRACE_CACHE");
    char *cache = given ? mr_strdup(given) : mr_user_cache_folder("millrace");
    char *folder = cache ? mr_sprintf("%s/%s", cache, name) : NULL;
    if (!folder) mr_error_set(err, MR_BAD_USAGE, "there is no home folder to keep it in: " WAY_OUT);
    free(cache);
    return folder;
}

bool mr_cache_unwritable(mr_error *err) {
    mr_error cause = *err;
    return mr_fail(err, cause.status, "%s: " WAY_OUT, cause.message);
}

bool mr_cache_prepare(const char *path, mr_error *err) {
    char *folder = mr_sprintf("%.*s", (int)(strrchr(path, '/') - path), path);
    bool ok = mr_file_make_folders(folder, err) &&
              (access(folder, W_OK) == 0 || mr_file_fail(err, "write", folder));
    free(folder);
    return ok || mr_cache_unwritable(err);
}
