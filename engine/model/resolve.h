/* From what a user names to a local GGUF file. Converted models are kept in $MILLRACE_CACHE:
 *
 *     models--ORG--NAME/COMMIT-q8_0-v1.gguf    v1 is MR_CONVERT_VERSION
 *     models--ORG--NAME/refs/REVISION/q8_0     holds the commit that was last converted to this type
 *     folders/HASH-q8_0-v1.gguf                HASH covers the names, sizes and times of the folder's files
 *
 * Files appear whole, and one process makes each while the others wait, so many may share a cache. */
#pragma once

#include "engine/model/convert.h"

typedef struct {
    const char *repo;     /* ORG/NAME */
    const char *revision; /* NULL for main */
    const char *file;     /* a GGUF file in the repository; NULL to convert its safetensors to `quant` */
    mr_quant quant;
    bool update; /* ask for the revision's newest commit, even if an older one is ready */
} mr_remote_model;

/* Both return a path, to release with free(). A model that is ready needs no network, and no right to write.
 */
char *mr_resolve_remote(const mr_remote_model *model, mr_error *err);
char *mr_resolve_folder(const char *folder, mr_quant quant, mr_error *err);
