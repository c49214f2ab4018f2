/* The flags that name a model, and what each kind of name means. */
#include "cli/model_flags.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/file.h"
#include "engine/model/hub.h"
#include "engine/model/resolve.h"

enum { QUANT_NOT_GIVEN = -1 };

static const mr_flag table[] = {
    {.name = "model",
     .alias = "m",
     .kind = MR_FLAG_TEXT,
     .offset = offsetof(mr_model_flags, model),
     .value_name = "MODEL",
     .help =
         "a GGUF file, a Hugging Face folder, or a repository such as HuggingFaceTB/SmolLM2-135M-Instruct"},
    {.name = "hf-repo",
     .kind = MR_FLAG_TEXT,
     .offset = offsetof(mr_model_flags, hf_repo),
     .value_name = "ORG/NAME",
     .help = "a Hugging Face repository, in place of --model"},
    {.name = "hf-file",
     .kind = MR_FLAG_TEXT,
     .offset = offsetof(mr_model_flags, hf_file),
     .value_name = "FILE",
     .help = "a GGUF file in the repository (default: convert its safetensors)"},
    {.name = "revision",
     .kind = MR_FLAG_TEXT,
     .offset = offsetof(mr_model_flags, revision),
     .value_name = "REV",
     .help = "the repository's branch, tag or commit (default: main)"},
    {.name = "quant",
     .kind = MR_FLAG_CHOICE,
     .offset = offsetof(mr_model_flags, quant),
     .value_name = MR_QUANT_NAMES,
     .help = "the type that safetensors are converted to (default: q8_0)"},
    {0},
};

mr_flag_group mr_model_flag_group(mr_model_flags *flags) {
    flags->quant = QUANT_NOT_GIVEN;
    return (mr_flag_group){"Model", table, flags};
}

bool mr_model_flags_given(const mr_model_flags *flags) {
    return flags->model || flags->hf_repo || flags->hf_file || flags->revision ||
           flags->quant != QUANT_NOT_GIVEN;
}

/* "models/x.gguf", or "models/x" beside a folder "models", has a repository's form but is a mistyped path. */
static bool names_repo(const char *name) {
    static const char *const file_endings[] = {".gguf", ".safetensors", ".bin", ".json"};
    if (!mr_hub_is_repo(name) || mr_file_exists(name)) return false;
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < MR_COUNT(file_endings); i++) {
        if (strcasecmp(ending, file_endings[i]) == 0) return false;
    }
    char *org = mr_sprintf("%.*s", (int)strcspn(name, "/"), name);
    bool is_local = mr_file_is_folder(org);
    free(org);
    return !is_local;
}

static bool check(const mr_model_flags *flags, const char *repo, mr_error *err) {
    if (!flags->model && !flags->hf_repo) {
        return mr_fail(err, MR_BAD_USAGE,
                       "no model was named: give -m a GGUF file, a Hugging Face folder or a "
                       "repository's ORG/NAME");
    }
    if (flags->model && flags->hf_repo) {
        return mr_fail(err, MR_BAD_USAGE,
                       "--model and --hf-repo both name a model: give one of them (MILLRACE_MODEL and "
                       "MILLRACE_HF_REPO count too)");
    }
    if (!repo && !mr_file_exists(flags->model)) {
        if (errno != ENOENT) return mr_file_fail(err, "open", flags->model);
        return mr_fail(err, MR_BAD_INPUT,
                       "%s: there is no such file or folder (for a repository, give "
                       "--hf-repo ORG/NAME)",
                       flags->model);
    }
    if (!repo && (flags->hf_file || flags->revision)) {
        return mr_fail(err, MR_BAD_USAGE, "%s is for a repository, but %s is on this machine",
                       flags->hf_file ? "--hf-file" : "--revision", flags->model);
    }
    if (flags->quant != QUANT_NOT_GIVEN &&
        (repo ? flags->hf_file != NULL : !mr_file_is_folder(flags->model))) {
        return mr_fail(err, MR_BAD_USAGE,
                       "--quant is for converting safetensors, but a GGUF file is used as it "
                       "is: leave the flag out, and unset MILLRACE_QUANT");
    }
    return true;
}

static char *resolve(const mr_model_flags *flags, bool update, mr_error *err) {
    const char *repo = flags->model && names_repo(flags->model) ? flags->model : flags->hf_repo;
    mr_quant quant = flags->quant == QUANT_NOT_GIVEN ? MR_QUANT_Q8_0 : (mr_quant)flags->quant;
    if (!check(flags, repo, err)) return NULL;
    if (repo)
        return mr_resolve_remote(&(mr_remote_model){repo, flags->revision, flags->hf_file, quant, update},
                                 err);
    return mr_file_is_folder(flags->model) ? mr_resolve_folder(flags->model, quant, err)
                                           : mr_strdup(flags->model);
}

char *mr_model_flags_resolve(const mr_model_flags *flags, mr_error *err) {
    return resolve(flags, false, err);
}

char *mr_model_flags_pull(const mr_model_flags *flags, mr_error *err) {
    return resolve(flags, true, err);
}
