/* The flags that name a model, and what each kind of name means. */
#include "cli/model_flags.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/file.h"
#include "engine/model/hub.h"
#include "engine/model/resolve.h"
#include "engine/model/url.h"

static const mr_flag table[] = {
    {.name = "model",
     .alias = "m",
     .kind = MR_FLAG_TEXT,
     .offset = offsetof(mr_model_flags, model),
     .value_name = "MODEL",
     .help = "a GGUF file or its URL, a Hugging Face folder, or a repository such as "
             "HuggingFaceTB/SmolLM2-135M-Instruct"},
    {.name = "hf-repo",
     .alias = "hf",
     .kind = MR_FLAG_TEXT,
     .offset = offsetof(mr_model_flags, hf_repo),
     .value_name = "ORG/NAME[:TYPE]",
     .help = "a Hugging Face repository, in place of --model; :Q4_K_M picks its GGUF file of that type"},
    {.name = "hf-file",
     .alias = "hff",
     .kind = MR_FLAG_TEXT,
     .offset = offsetof(mr_model_flags, hf_file),
     .value_name = "FILE",
     .help = "a GGUF file in the repository (default: its safetensors, or else its Q4_K_M file)"},
    {.name = "revision",
     .kind = MR_FLAG_TEXT,
     .offset = offsetof(mr_model_flags, revision),
     .value_name = "REV",
     .help = "the repository's branch, tag or commit (default: main)"},
    {.name = "quant",
     .kind = MR_FLAG_CHOICE,
     .offset = offsetof(mr_model_flags, quant),
     .value_name = MR_QUANT_NAMES,
     .help = "the type that safetensors are converted to (default: q8_0; in `convert`, their own)"},
    {0},
};

mr_flag_group mr_model_flag_group(mr_model_flags *flags) {
    flags->quant = MR_QUANT_NONE;
    return (mr_flag_group){"Model", table, flags};
}

bool mr_model_flags_given(const mr_model_flags *flags) {
    return flags->model || flags->hf_repo || flags->hf_file || flags->revision ||
           flags->quant != MR_QUANT_NONE;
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

typedef enum { A_FILE, A_FOLDER, A_URL, A_REPO } name_kind;

typedef struct {
    name_kind kind;
    char *repo;      /* the name up to any colon */
    const char *tag; /* what follows that colon, or NULL */
} model_name;

static bool classify(const mr_model_flags *flags, model_name *found, mr_error *err) {
    const char *text = flags->model ? flags->model : flags->hf_repo;
    *found = (model_name){0};
    if (!text) {
        return mr_fail(err, MR_BAD_USAGE,
                       "no model was named: give -m a GGUF file or its URL, a Hugging Face folder or a "
                       "repository's ORG/NAME");
    }
    if (flags->model && flags->hf_repo) {
        return mr_fail(err, MR_BAD_USAGE,
                       "--model and --hf-repo both name a model: give one of them (MILLRACE_MODEL and "
                       "MILLRACE_HF_REPO count too)");
    }
    const char *colon = strchr(text, ':');
    found->repo = mr_sprintf("%.*s", (int)strcspn(text, ":"), text);
    found->tag = colon ? colon + 1 : NULL;
    if (flags->model && mr_file_exists(text)) {
        found->kind = mr_file_is_folder(text) ? A_FOLDER : A_FILE;
        return true;
    }
    int cause = errno;
    found->kind = flags->model && mr_url_is(text) ? A_URL : A_REPO;
    if (flags->hf_repo || found->kind == A_URL || names_repo(found->repo)) return true;
    /* A URL that has lost its scheme still has a secret for a query. */
    return mr_fail(err, MR_BAD_INPUT, "%.*s: %s", (int)strcspn(text, "?"), text,
                   cause == ENOENT
                       ? "there is no such file or folder (for a repository, give --hf-repo ORG/NAME)"
                       : strerror(cause));
}

static bool check_flags(const mr_model_flags *flags, const model_name *found, mr_error *err) {
    if (found->kind != A_REPO && (flags->hf_file || flags->revision)) {
        return mr_fail(err, MR_BAD_USAGE, "%s is for a repository, but the model is %s",
                       flags->hf_file ? "--hf-file" : "--revision",
                       found->kind == A_URL ? "a URL" : "on this machine");
    }
    if (flags->quant == MR_QUANT_NONE || found->kind == A_FOLDER) return true;
    if (found->kind == A_REPO && found->tag) {
        return mr_fail(err, MR_BAD_USAGE,
                       "--quant and the repository's :TYPE both name a type: give one of them");
    }
    return (found->kind == A_REPO && !flags->hf_file) ||
           mr_fail(
               err, MR_BAD_USAGE,
               "--quant is for converting safetensors, but a GGUF file is used as it is: leave the flag out, "
               "and unset MILLRACE_QUANT (`millrace quantize` makes a file of another type)");
}

static mr_remote_model remote_of(const mr_model_flags *flags, const model_name *found, bool update) {
    return (mr_remote_model){found->repo, flags->revision, flags->hf_file, (mr_quant)flags->quant,
                             found->tag,  update};
}

static char *locate(const mr_model_flags *flags, const model_name *found, bool update, mr_error *err) {
    mr_remote_model remote = remote_of(flags, found, update);
    switch (found->kind) {
    case A_REPO: return mr_resolve_remote(&remote, err);
    case A_URL: return mr_url_resolve(flags->model, update, err);
    case A_FOLDER:
        return mr_resolve_folder(flags->model,
                                 remote.quant == MR_QUANT_NONE ? MR_DEFAULT_QUANT : remote.quant, err);
    case A_FILE: break;
    }
    return mr_strdup(flags->model);
}

static char *resolve(const mr_model_flags *flags, bool update, mr_error *err) {
    model_name found;
    char *path = classify(flags, &found, err) && check_flags(flags, &found, err)
                     ? locate(flags, &found, update, err)
                     : NULL;
    free(found.repo);
    return path;
}

char *mr_model_flags_resolve(const mr_model_flags *flags, mr_error *err) {
    return resolve(flags, false, err);
}

char *mr_model_flags_pull(const mr_model_flags *flags, mr_error *err) {
    return resolve(flags, true, err);
}

static char *locate_source(const mr_model_flags *flags, const model_name *found, mr_error *err) {
    mr_remote_model remote = remote_of(flags, found, false);
    if (found->kind == A_FOLDER)
        return mr_resolve_check_folder(flags->model, err) ? mr_strdup(flags->model) : NULL;
    if (found->kind == A_REPO && !found->tag && !flags->hf_file) return mr_resolve_snapshot(&remote, err);
    return locate(flags, found, false, err);
}

char *mr_model_flags_source(const mr_model_flags *flags, mr_error *err) {
    mr_model_flags untyped = *flags;
    untyped.quant = MR_QUANT_NONE;
    model_name found;
    bool ok = classify(&untyped, &found, err) && check_flags(&untyped, &found, err);
    char *path = ok ? locate_source(&untyped, &found, err) : NULL;
    free(found.repo);
    return path;
}

bool mr_model_flags_take_operand(mr_model_flags *flags, const char *operand, mr_error *err) {
    if (!operand) return true;
    bool is_from_variable =
        flags->model == getenv("MILLRACE_MODEL") && flags->hf_repo == getenv("MILLRACE_HF_REPO");
    if (!is_from_variable) {
        return mr_fail(err, MR_BAD_USAGE,
                       "a flag and the first argument both name a model: give one of them");
    }
    flags->model = operand;
    flags->hf_repo = NULL;
    return true;
}

bool mr_cli_check_tokenizer(const mr_gguf *gguf, const char *path, mr_error *err) {
    mr_prompter *prompter = mr_prompter_create(gguf, err);
    if (!prompter) return mr_fail_in(err, "%s", path);
    mr_prompter_destroy(prompter);
    return true;
}
