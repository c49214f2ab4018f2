#include "cli/policy_flags.h"

#include <string.h>

#include "base/alloc.h"
#include "engine/model/url.h"

#define AT(field) offsetof(mr_policy_flags, field)
#define SUFFIX ".gguf"
#define NAMES_PER_SOURCE 4

mr_flag_group mr_policy_flag_group(mr_policy_flags *flags) {
    static const mr_flag table[] = {
        {"alias", NULL, MR_FLAG_LIST, AT(aliases), "NAME",
         "another name by which a job may ask for this model, besides the one that it was loaded by", 0, 0},
        {"ignore-model", NULL, MR_FLAG_SWITCH, AT(ignores_model), NULL,
         "answer a job whatever model it asks for", 0, 0},
        {"max-error-rate", NULL, MR_FLAG_FLOAT, AT(max_error_rate), "SHARE",
         "stop when more than this share of the last 1000 jobs has failed (default: 1, which is never)", 0,
         1},
        {0},
    };
    flags->max_error_rate = 1;
    return (mr_flag_group){"Jobs", table, flags};
}

void mr_policy_flags_free(mr_policy_flags *flags) {
    for (size_t i = 0; i < flags->n_names; i++) free(flags->names[i]);
    free(flags->names);
    free(flags->aliases.items);
    *flags = (mr_policy_flags){0};
}

static void add_name(mr_policy_flags *flags, const char *name, size_t size) {
    flags->names[flags->n_names++] = mr_sprintf("%.*s", (int)size, name);
}

/* "models/Small.gguf" is also "Small.gguf" and "Small", and "org/small:Q4_0" also "org/small" and "small". */
static void add_names(mr_policy_flags *flags, const char *given) {
    if (!given) return;
    char *source = mr_url_shown(given); /* an error result quotes it, and a URL may hold a secret */
    size_t end = strlen(source);
    add_name(flags, source, end);
    while (end > 0 && source[end - 1] == '/') end--;
    const char *slash = memrchr(source, '/', end), *name = slash ? slash + 1 : source;
    size_t size = (size_t)(source + end - name), stem = size - MR_MIN(size, strlen(SUFFIX));
    const char *colon = memrchr(name, ':', size);
    add_name(flags, name, size);
    if (stem > 0 && strncasecmp(name + stem, SUFFIX, strlen(SUFFIX)) == 0) {
        add_name(flags, name, stem);
    } else if (colon) {
        add_name(flags, source, (size_t)(colon - source));
        add_name(flags, name, (size_t)(colon - name));
    }
    free(source);
}

mr_policy mr_policy_flags_resolve(mr_policy_flags *flags, const mr_model_flags *model) {
    const char *const sources[] = {model->model, model->hf_repo, model->hf_file};
    flags->names = mr_alloc(flags->aliases.count + NAMES_PER_SOURCE * MR_COUNT(sources), sizeof(char *));
    for (size_t i = 0; i < MR_COUNT(sources); i++) add_names(flags, sources[i]);
    for (size_t i = 0; i < flags->aliases.count; i++) {
        flags->names[flags->n_names++] = mr_strdup(flags->aliases.items[i]);
    }
    return (mr_policy){.models = (const char *const *)flags->names,
                       .n_models = flags->ignores_model ? 0 : flags->n_names,
                       .limits_errors = flags->max_error_rate < 1,
                       .max_error_rate = flags->max_error_rate};
}
