#include "schemas/members.h"

#include <string.h>

static bool add_member(json_t *members, const mr_scan *scan, mr_error *err) {
    json_t *key = mr_json_parse(&scan->key, 0, 0, err);
    if (!key) return mr_fail_in(err, "a field's name");
    const char *name = json_string_value(key);
    bool ok = true;
    if (json_object_get(members, name)) {
        ok = mr_fail(err, MR_BAD_JOB, "duplicate field \"%.64s\": give each field once", name);
    } else if (json_object_size(members) == MR_MAX_FIELD_VALUES) {
        ok = mr_fail(err, MR_JOB_TOO_LONG, "it has more than the limit of %d fields", MR_MAX_FIELD_VALUES);
    } else {
        mr_members_set(members, name, scan->value.text);
    }
    json_decref(key);
    return ok;
}

json_t *mr_members_split(mr_str text, mr_error *err) {
    json_t *members = mr_json_made(json_object());
    mr_scan scan = {.text = text};
    bool ok = true;
    while (ok && mr_scan_next(&scan, err)) ok = add_member(members, &scan, err);
    if (ok && !scan.broken) return members;
    json_decref(members);
    return NULL;
}

void mr_members_join(mr_buf *out, json_t *members) {
    mr_buf_add_byte(out, '{');
    size_t start = out->size;
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach(members, name, value) {
        if (out->size > start) mr_buf_add_byte(out, ',');
        mr_json_print_text(out, mr_str_of(name));
        mr_buf_add_byte(out, ':');
        mr_buf_add_str(out, mr_json_str(value));
    }
    mr_buf_add_byte(out, '}');
}

mr_str mr_members_get(const json_t *members, const char *name) {
    mr_str json = mr_json_str(json_object_get(members, name));
    return mr_str_is(json, "null") ? (mr_str){0} : json;
}

void mr_members_set(json_t *members, const char *name, mr_str json) {
    mr_json_set(members, name, mr_json_bytes(json));
}

void mr_members_set_text(json_t *members, const char *name, mr_str text) {
    mr_buf json = {0};
    mr_json_print_text(&json, text);
    mr_members_set(members, name, mr_buf_str(&json));
    mr_buf_free(&json);
}

void mr_members_set_object(json_t *members, const char *name, json_t *inner) {
    mr_buf json = {0};
    mr_members_join(&json, inner);
    mr_members_set(members, name, mr_buf_str(&json));
    mr_buf_free(&json);
}

json_t *mr_members_parse(mr_str json, mr_error *err) {
    mr_json_span span = mr_scan_measure(json);
    return mr_json_parse(&span, MR_MAX_FIELD_VALUES, JSON_ALLOW_NUL, err);
}

bool mr_members_show(mr_buf *out, mr_str json, mr_error *err) {
    if (json.size == 0 || mr_str_is(json, "null")) return true;
    if (json.data[0] != '"') {
        mr_buf_add_str(out, json);
        return true;
    }
    json_t *text = mr_members_parse(json, err);
    if (text) mr_buf_add_str(out, mr_json_str(text));
    json_decref(text);
    return text != NULL;
}
