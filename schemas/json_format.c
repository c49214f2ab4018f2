#include "schemas/json_format.h"

#include "schemas/metadata.h"

/* The digits are copied, not converted, so an id may be an integer of any size. */
static json_t *parse_id(const mr_json_span *span, size_t max_values, mr_error *err) {
    json_t *id = mr_json_parse(span, max_values, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, err);
    if (!json_is_real(id)) return id;
    json_t *digits = mr_json_bytes(span->text);
    bool is_integer = !strpbrk(json_string_value(digits), ".eE");
    json_decref(is_integer ? id : digits);
    return is_integer ? digits : id;
}

static json_t *parse_field(const char *name, const mr_json_span *span, size_t max_values, mr_error *err) {
    if (mr_str_is(span->text, "null")) return json_null();
    if (strcmp(name, "id") == 0) return parse_id(span, max_values, err);
    if (mr_metadata_is_text(name)) return mr_metadata_from_json(span, err);
    return mr_json_parse(span, max_values, JSON_ALLOW_NUL, err);
}

static bool read_field(mr_reading *reading, const char *name, const mr_json_span *span, mr_error *err) {
    if (!mr_reading_wants(reading, name)) return true;
    if (json_object_get(reading->fields, name)) {
        return mr_fail(err, MR_BAD_JOB, "duplicate field \"%.64s\": give each field once", name);
    }
    json_t *value = parse_field(name, span, reading->max_values, err);
    if (!value) return mr_fail_in(err, "%.64s", name);
    mr_json_set(reading->fields, name, value);
    return true;
}

static bool read_member(mr_reading *reading, const mr_scan *scan, mr_error *err) {
    json_t *name = mr_json_parse(&scan->key, 0, 0, err);
    if (!name) return mr_fail_in(err, "a field's name");
    bool ok = read_field(reading, json_string_value(name), &scan->value, err);
    json_decref(name);
    return ok;
}

void mr_json_read_record(mr_reading *reading, mr_str text) {
    mr_scan scan = {.text = text};
    mr_error err;
    while (mr_scan_next(&scan, &err)) {
        if (!read_member(reading, &scan, &err)) mr_reading_fail(reading, &err);
    }
    if (scan.broken) mr_reading_fail(reading, &err);
}

void mr_json_write_record(mr_buf *out, json_t *fields) {
    mr_buf_add_byte(out, '{');
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(fields, name, value) {
        mr_json_print_key(out, name);
        if (json_is_string(value) && mr_metadata_is_text(name)) {
            mr_buf_add_str(out, mr_json_str(value));
        } else {
            mr_json_print(out, value);
        }
    }
    mr_buf_add_byte(out, '}');
}
