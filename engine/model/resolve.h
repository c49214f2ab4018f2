/* From a repository or a Hugging Face folder to a local GGUF file. Each path returned is to release with
 * free(). A model that is ready needs no network, and no right to write. */
#pragma once

#include "engine/model/convert.h"

#define MR_DEFAULT_QUANT MR_QUANT_Q8_0

/* The first of `file`, `quant` and `tag` that is given decides. With none, safetensors are converted to the
 * default type, and a repository without them gives its usual GGUF file. */
typedef struct {
    const char *repo;     /* ORG/NAME */
    const char *revision; /* NULL for main */
    const char *file;     /* this GGUF file */
    mr_quant quant;       /* the safetensors, converted to this */
    const char *tag;      /* the GGUF file with this in its name, or else the safetensors converted to it */
    bool update;          /* ask for the revision's newest commit, even if an older one is ready */
} mr_remote_model;

char *mr_resolve_remote(const mr_remote_model *model, mr_error *err);
char *mr_resolve_folder(const char *folder, mr_quant quant, mr_error *err);

/* Whether a folder is a model's at all. */
bool mr_resolve_check_folder(const char *folder, mr_error *err);
/* Not a GGUF file, but a folder with all that conversion reads of the revision's newest commit. */
char *mr_resolve_snapshot(const mr_remote_model *model, mr_error *err);
