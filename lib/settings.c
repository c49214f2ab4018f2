#include "lib/settings.h"

#include <string.h>

#include "base/alloc.h"
#include "base/suggest.h"
#include "cli/flag_value.h"

static const char *keep(mr_lib_settings *settings, const char *text) {
    settings->texts = mr_realloc(settings->texts, settings->n_texts + 1, sizeof *settings->texts);
    return settings->texts[settings->n_texts++] = mr_strdup(text);
}

/* The model is an argument of its own, and there is no run for too many errors to stop. */
static bool is_offered(const mr_flag *flag) {
    return strcmp(flag->name, "model") != 0 && strcmp(flag->name, "max-error-rate") != 0;
}

static mr_flag_list *list_of(const mr_flag_group *group, const mr_flag *flag) {
    return flag->kind == MR_FLAG_LIST ? (void *)((char *)group->values + flag->offset) : NULL;
}

static bool store(const mr_flag_group *group, const mr_flag *flag, const char *value, mr_error *err) {
    mr_flag_list *list = list_of(group, flag);
    if (list) list->items = mr_realloc(list->items, list->count + 1, sizeof *list->items);
    return mr_flag_store(flag, group->values, value, err) ||
           mr_fail(err, MR_BAD_USAGE, "%s %s", flag->name, err->message);
}

static bool is_given_again(const char *const *given) {
    size_t size = strcspn(*given, "=") + 1;
    for (const char *const *later = given + 1; *later; later++) {
        if (strncmp(*later, *given, size) == 0) return true;
    }
    return false;
}

/* Reads the first of `given`. */
static bool read_one(mr_lib_settings *settings, const char *const *given, mr_error *err) {
    const char *text = *given;
    mr_suggestion near = {.typed = {text, strcspn(text, "=")}};
    int size = (int)MR_MIN(near.typed.size, MR_MAX_ERROR_BYTES);
    if (!text[near.typed.size])
        return mr_fail(err, MR_BAD_USAGE, "the setting \"%.*s\" has no value: write NAME=VALUE", size, text);
    for (const mr_flag_group *group = settings->groups; group < settings->groups + MR_LIB_FLAG_GROUPS;
         group++) {
        for (const mr_flag *flag = group->flags; flag->name; flag++) {
            if (!is_offered(flag)) continue;
            mr_suggest(&near, flag->name);
            if (!mr_str_is(near.typed, flag->name)) continue;
            if (flag->kind != MR_FLAG_LIST && is_given_again(given))
                return mr_fail(err, MR_BAD_USAGE, "%s takes one value, but has several", flag->name);
            return store(group, flag, keep(settings, text + near.typed.size + 1), err);
        }
    }
    if (near.best) {
        return mr_fail(err, MR_BAD_USAGE, "there is no setting \"%.*s\": did you mean %s?", size, text,
                       near.best);
    }
    return mr_fail(err, MR_BAD_USAGE,
                   "there is no setting \"%.*s\": they are the model and engine flags of `millrace batch`",
                   size, text);
}

bool mr_lib_settings_read(mr_lib_settings *settings, const char *model, const char *const *given,
                          mr_error *err) {
    settings->groups[0] = mr_model_flag_group(&settings->model);
    settings->groups[1] = mr_engine_flag_group(&settings->engine);
    settings->groups[2] = mr_policy_flag_group(&settings->policy);
    settings->groups[3] = mr_rpc_flag_group(&settings->model.rpc);
    settings->model.model = model ? keep(settings, model) : NULL;
    for (; given && *given; given++) {
        if (!read_one(settings, given, err)) return false;
    }
    return true;
}

void mr_lib_settings_free(mr_lib_settings *settings) {
    for (size_t i = 0; i < MR_LIB_FLAG_GROUPS; i++) {
        for (const mr_flag *flag = settings->groups[i].flags; flag->name; flag++) {
            mr_flag_list *list = list_of(&settings->groups[i], flag);
            if (!list) continue;
            free(list->items);
            *list = (mr_flag_list){0};
        }
    }
    mr_policy_flags_free(&settings->policy);
    for (size_t i = 0; i < settings->n_texts; i++) free(settings->texts[i]);
    free(settings->texts);
}
