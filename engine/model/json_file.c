#include "engine/model/json_file.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "engine/model/wrong_file.h"

bool mr_folder_has(const char *folder, const char *name) {
    char *path = mr_sprintf("%s/%s", folder, name);
    bool exists = mr_file_exists(path);
    free(path);
    return exists;
}

bool mr_folder_read_text(const char *folder, const char *name, mr_buf *text, mr_error *err) {
    char *path = mr_sprintf("%s/%s", folder, name);
    bool ok = mr_file_read_text(path, MR_MAX_MODEL_JSON_BYTES, text, err);
    free(path);
    return ok;
}

json_t *mr_json_file_parse(mr_str text, mr_error *err) {
    json_error_t error;
    json_t *root = json_loadb(text.data, text.size, JSON_DECODE_INT_AS_REAL | JSON_DECODE_ANY, &error);
    if (json_is_object(root)) return root;
    size_t start = 0;
    while (start < text.size && isspace((unsigned char)text.data[start])) start++;
    const char *description =
        start < text.size && text.data[start] == '{' ? NULL : mr_wrong_file_describe(text);
    if (root) {
        mr_error_set(err, MR_BAD_INPUT, "not a JSON object");
    } else if (description) {
        mr_error_set(err, MR_BAD_INPUT, "not JSON: it is %s", description);
    } else {
        mr_error_set(err, MR_BAD_INPUT, "not valid JSON at line %d: %s", error.line, error.text);
    }
    json_decref(root);
    return NULL;
}

json_t *mr_json_file_load(const char *folder, const char *name, mr_error *err) {
    mr_buf text = {0};
    json_t *root = NULL;
    if (mr_folder_read_text(folder, name, &text, err)) {
        root = mr_json_file_parse(mr_buf_str(&text), err);
        if (!root) mr_error_prefix(err, "%s", name);
    }
    mr_buf_free(&text);
    return root;
}

json_t *mr_json_file_load_optional(const char *folder, const char *name, mr_error *err) {
    return mr_folder_has(folder, name) ? mr_json_file_load(folder, name, err) : json_object();
}

json_t *mr_json_member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

mr_str mr_json_text(const json_t *value) {
    return (mr_str){json_string_value(value), json_string_length(value)};
}

bool mr_json_member_is(const json_t *object, const char *key, const char *text) {
    return mr_str_is(mr_json_text(json_object_get(object, key)), text);
}

bool mr_json_whole(const json_t *value, int64_t max, int64_t *number) {
    double real = json_number_value(value);
    if (!json_is_number(value) || real < 0 || real > (double)max || real != (double)(int64_t)real)
        return false;
    *number = (int64_t)real;
    return true;
}

bool mr_json_refuse(const json_t *object, const char *key, mr_error *err) {
    char *value = json_dumps(json_object_get(object, key), JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
    mr_error_set(err, MR_BAD_INPUT, "%s is %.200s, which is not supported", key, value ? value : "missing");
    free(value);
    return false;
}

bool mr_json_require_unset(const json_t *object, const char *key, mr_error *err) {
    const json_t *value = json_object_get(object, key);
    bool is_set = json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
                  json_array_size(value) || json_object_size(value);
    return !is_set || mr_json_refuse(object, key, err);
}
