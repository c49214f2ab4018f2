#include "engine/model/hub_gguf.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/limits.h"
#include "engine/model/gguf.h"

/* ---- Choosing ---- */

bool mr_hub_is_tag(const char *text) {
    const char *at = text;
    while (isalnum((unsigned char)*at) || (at > text && *at && strchr("_-.", *at))) at++;
    return at > text && !*at;
}

bool mr_hub_lists(const json_t *names, const char *name) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (strcmp(json_string_value(json_array_get(names, i)), name) == 0) return true;
    }
    return false;
}

/* Repositories also keep image encoders, draft models and quantizers' statistics as GGUF. */
static bool is_model(const char *name) {
    static const char *const others[] = {"mmproj", "imatrix", "mtp-", "eagle3-"};
    const char *slash = strrchr(name, '/'), *ending = strrchr(name, '.');
    if (!ending || strcasecmp(ending, ".gguf") != 0 || !mr_hub_is_inner_path(name)) return false;
    for (size_t i = 0; i < MR_COUNT(others); i++) {
        if (strcasestr(slash ? slash : name, others[i])) return false;
    }
    char *first = mr_gguf_part_name(name, 0);
    bool is_first = strcmp(name, first) == 0;
    free(first);
    return is_first;
}

/* F16 is not in "x-BF16.gguf", nor Q4_0 in "x-Q4_0_4_4.gguf". */
static bool has_tag(const char *name, const char *tag) {
    for (const char *at = strcasestr(name, tag); at; at = strcasestr(at + 1, tag)) {
        char after = at[strlen(tag)];
        if ((at == name || strchr("-./", at[-1])) && (after == '.' || after == '-')) return true;
    }
    return false;
}

static const char *first_model(const json_t *names, const char *tag) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (is_model(name) && (!tag || has_tag(name, tag))) return name;
    }
    return NULL;
}

const char *mr_hub_gguf_choose(const json_t *names, const char *tag, mr_error *err) {
    const char *name = first_model(names, tag ? tag : "Q4_K_M");
    if (!name && !tag) name = first_model(names, "Q8_0");
    if (!name && !tag) name = first_model(names, NULL);
    if (name) return name;

    mr_buf list = {0};
    for (size_t i = 0; i < json_array_size(names) && list.size < MR_MAX_ERROR_BYTES; i++) {
        const char *other = json_string_value(json_array_get(names, i));
        if (is_model(other)) mr_buf_printf(&list, "%s%s", list.size ? ", " : "", other);
    }
    if (list.size) {
        mr_error_set(err, MR_BAD_INPUT, "it has no GGUF file of type %s, only %s", tag, list.data);
    } else if (tag) {
        mr_error_set(err, MR_BAD_INPUT,
                     "it has no GGUF files, and no safetensors that can be converted to %s", tag);
    } else {
        mr_error_set(err, MR_BAD_INPUT,
                     "it has no model.safetensors and no GGUF files: other formats are not supported");
    }
    mr_buf_free(&list);
    return NULL;
}

/* ---- Fetching ---- */

static char *snapshot_file(const mr_hub *hub, const char *name, int part) {
    char *snapshot = mr_hub_snapshot(hub), *part_name = mr_gguf_part_name(name, part);
    char *path = mr_sprintf("%s/%s", snapshot, part_name);
    free(part_name);
    free(snapshot);
    return path;
}

static char *find_cached(const mr_hub *hub, const char *name) {
    bool is_cached = mr_hub_commit(hub) != NULL;
    for (int part = 0; is_cached && part < mr_gguf_parts_named(name); part++) {
        char *path = snapshot_file(hub, name, part);
        is_cached = mr_file_exists(path);
        free(path);
    }
    return is_cached ? snapshot_file(hub, name, 0) : NULL;
}

static bool fetch_parts(mr_hub *hub, const char *name, mr_error *err) {
    int n_parts = mr_gguf_parts_named(name);
    bool ok = n_parts <= MR_MAX_MODEL_PARTS ||
              mr_fail(err, MR_BAD_INPUT, "%s has over %d parts", name, MR_MAX_MODEL_PARTS);
    for (int part = 0; ok && part < n_parts; part++) {
        char *part_name = mr_gguf_part_name(name, part);
        ok = mr_hub_fetch(hub, part_name, NULL, err);
        free(part_name);
    }
    return ok;
}

/* The file keeps its own commit, since any other use of the repository may move the revision's. */
char *mr_hub_gguf_fetch_named(mr_hub *hub, const char *name, bool update, mr_error *err) {
    char *key = mr_sprintf("_%016" PRIx64, mr_hash(0, name, strlen(name)));
    free(mr_hub_recall(hub, key));
    char *path = update ? NULL : find_cached(hub, name);
    if (!path && mr_hub_update(hub, name, NULL, err) && fetch_parts(hub, name, err) &&
        mr_hub_remember(hub, err))
        path = snapshot_file(hub, name, 0);
    mr_error read_only;
    if (path) mr_hub_note(hub, key, name, &read_only);
    free(key);
    return path;
}

/* No tag starts with an underscore. */
static char *key_of(const char *tag) {
    char *key = mr_strdup(tag ? tag : "_usual");
    for (char *at = key; *at; at++) *at = (char)tolower((unsigned char)*at);
    return key;
}

static bool note(const mr_hub *hub, const char *tag, const char *name, mr_error *err) {
    char *key = key_of(tag);
    bool ok = mr_hub_note(hub, key, name, err);
    free(key);
    return ok;
}

char *mr_hub_gguf_fetch_chosen(mr_hub *hub, const char *tag, const char *name, mr_error *err) {
    bool ok = fetch_parts(hub, name, err) && mr_hub_remember(hub, err) && note(hub, tag, name, err);
    return ok ? snapshot_file(hub, name, 0) : NULL;
}

char *mr_hub_gguf_chosen_before(mr_hub *hub, const char *tag) {
    char *key = key_of(tag), *name = mr_hub_recall(hub, key);
    char *path = name ? find_cached(hub, name) : NULL;
    free(name);
    free(key);
    return path;
}

void mr_hub_gguf_forget(const mr_hub *hub, const char *tag) {
    mr_error unused;
    note(hub, tag, NULL, &unused);
}
