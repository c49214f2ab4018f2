/* Where models are kept. $MILLRACE_CACHE holds what is not a hub's own file:
 *
 *     models--ORG--NAME/COMMIT-q8_0-v1.gguf    v1 is MR_CONVERT_VERSION
 *     models--ORG--NAME/refs/REVISION/q8_0     holds the commit that was last converted to this type
 *     folders/HASH-q8_0-v1.gguf                HASH covers the names, sizes and times of the folder's files
 *     urls/                                    see url.h
 *
 * Files appear whole, and one process makes each while the others wait, so many may share a cache. */
#pragma once

#include "base/error.h"

/* The path of `name` in the cache, to release with free(). NULL where no variable says where that is. */
char *mr_cache_folder(const char *name, mr_error *err);

/* Makes the folder of the file `path`, and checks that it can be written. */
bool mr_cache_prepare(const char *path, mr_error *err);
/* Adds the way out to the error of a write. Returns false. */
bool mr_cache_unwritable(mr_error *err);

/* $XDG_CACHE_HOME/<name> or ~/.cache/<name>, to release with free(). NULL with neither variable. */
char *mr_user_cache_folder(const char *name);
/* NULL where the variable is unset or empty. */
const char *mr_setting(const char *variable);
