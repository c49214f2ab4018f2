#include "engine/model/hf_pooling.h"

#include <string.h>

#include "engine/model/hf_settings.h"

#define MODULES "modules.json"
#define POOLING_FOLDER "1_Pooling"
#define POOLING_CONFIG POOLING_FOLDER "/config.json"

/* Older releases write a switch for each way to pool, and newer ones its name. */
static const struct {
    const char *key, *name;
} ways[] = {
    [MR_POOLING_MEAN] = {"pooling_mode_mean_tokens", "mean"},
    [MR_POOLING_CLS] = {"pooling_mode_cls_token", "cls"},
    [MR_POOLING_LAST] = {"pooling_mode_lasttoken", "lasttoken"},
};

static bool read_way(const json_t *json, mr_pooling *pooling, mr_error *err) {
    int n_chosen = 0;
    for (mr_pooling way = MR_POOLING_MEAN; way <= MR_POOLING_LAST; way++) {
        if (!json_is_true(json_object_get(json, ways[way].key)) &&
            !mr_json_member_is(json, "pooling_mode", ways[way].name)) {
            continue;
        }
        *pooling = way;
        n_chosen++;
    }
    if (n_chosen == 0 && mr_json_member(json, "pooling_mode"))
        return mr_json_refuse(json, "pooling_mode", err);
    return mr_json_require_unset(json, "pooling_mode_max_tokens", err) &&
           mr_json_require_unset(json, "pooling_mode_mean_sqrt_len_tokens", err) &&
           mr_json_require_unset(json, "pooling_mode_weightedmean_tokens", err) &&
           (n_chosen == 1 ||
            mr_fail(err, MR_BAD_INPUT, "it chooses %d ways to pool, but must choose one", n_chosen));
}

static bool load_way(const char *folder, mr_pooling *pooling, mr_error *err) {
    json_t *json = mr_json_file_load(folder, POOLING_CONFIG, err);
    bool ok = json && (read_way(json, pooling, err) || mr_fail_in(err, POOLING_CONFIG));
    json_decref(json);
    return ok;
}

static bool is_class(const json_t *module, const char *name) {
    const char *type = json_string_value(json_object_get(module, "type"));
    const char *dot = type ? strrchr(type, '.') : NULL;
    return dot && strcmp(dot + 1, name) == 0;
}

static bool check_modules(const json_t *modules, bool *pools, mr_error *err) {
    if (!json_is_array(modules)) return mr_fail(err, MR_BAD_INPUT, "not a JSON list");
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const json_t *module = json_array_get(modules, i);
        if (is_class(module, "Pooling")) {
            *pools = true;
            if (!mr_hf_require_text(module, "path", POOLING_FOLDER, err)) return false;
        } else if (!is_class(module, "Transformer") && !is_class(module, "Normalize")) {
            return mr_json_refuse(module, "type", err);
        }
    }
    return true;
}

bool mr_hf_pooling_load(const char *folder, mr_pooling *pooling, mr_error *err) {
    *pooling = MR_POOLING_NONE;
    if (!mr_folder_has(folder, MODULES)) return true;
    mr_buf text = {0};
    bool ok = mr_folder_read_text(folder, MODULES, &text, err), pools = false;
    json_t *modules = json_loadb(mr_buf_str(&text).data, text.size, 0, NULL);
    ok = ok && (check_modules(modules, &pools, err) || mr_fail_in(err, MODULES));
    json_decref(modules);
    mr_buf_free(&text);
    return ok && (!pools || load_way(folder, pooling, err));
}
