#include "schemas/response_format.h"

#include "schemas/fields.h"

#define ANY_OBJECT "{\"type\":\"object\"}"

static const char *const format_fields[] = {"type", "json_schema", NULL};
/* Only the schema binds an answer, and it always does so strictly. */
static const char *const wrapper_fields[] = {"name", "description", "strict", "schema", NULL};

/* The text of a member that `object`, which is valid JSON, is known to have. */
static mr_str member_text(mr_str object, const char *name) {
    mr_scan scan = {.text = object};
    mr_error err;
    for (bool found = false; !found && mr_scan_next(&scan, &err);) {
        json_t *key = mr_json_parse(&scan.key, 0, 0, &err);
        found = mr_str_is(mr_json_str(key), name);
        json_decref(key);
    }
    return scan.value.text;
}

static bool check_wrapper(json_t *wrapper, mr_error *err) {
    if (wrapper && !json_is_object(wrapper))
        return mr_field_mismatch("json_schema", wrapper, "an object", err);
    const json_t *schema = mr_field(wrapper, "schema");
    if (!schema) {
        return mr_fail(
            err, MR_BAD_JOB,
            "it has no schema: give {\"type\": \"json_schema\", \"json_schema\": {\"schema\": ...}}");
    }
    if (!json_is_object(schema)) return mr_field_mismatch("json_schema.schema", schema, "an object", err);
    return mr_fields_check_inner_names(wrapper, wrapper_fields, err) || mr_fail_in(err, "json_schema");
}

static bool read_format(json_t *format, mr_str text, mr_str *schema, mr_error *err) {
    mr_str type = mr_json_str(mr_field(format, "type"));
    json_t *wrapper = mr_field(format, "json_schema");
    if (mr_str_is(type, "json_schema")) {
        if (!check_wrapper(wrapper, err)) return false;
        *schema = mr_str_copy(member_text(member_text(text, "json_schema"), "schema"));
    } else if (!mr_str_is(type, "json_object") && !mr_str_is(type, "text")) {
        return mr_fail(err, MR_BAD_JOB,
                       "its type must be \"json_schema\", \"json_object\" or \"text\", and a schema goes in "
                       "{\"type\": \"json_schema\", \"json_schema\": {\"schema\": ...}}");
    } else if (wrapper || mr_field(format, "schema")) {
        return mr_fail(err, MR_BAD_JOB,
                       "its type is \"%s\", which takes no schema: give {\"type\": \"json_schema\", "
                       "\"json_schema\": {\"schema\": ...}}",
                       type.data);
    } else if (mr_str_is(type, "json_object")) {
        *schema = mr_str_copy(MR_STR(ANY_OBJECT));
    }
    return mr_fields_check_inner_names(format, format_fields, err);
}

bool mr_response_format_read(mr_str text, mr_str *schema, mr_error *err) {
    if (!text.data) return true;
    mr_json_span span = mr_scan_measure(text);
    json_t *format = mr_json_parse(&span, MR_MAX_FIELD_VALUES, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, err);
    bool ok = format && read_format(format, text, schema, err);
    json_decref(format);
    return ok || mr_fail_in(err, "response_format");
}

bool mr_response_format_write(mr_str schema, mr_buf *out, mr_error *err) {
    if (mr_str_is(schema, ANY_OBJECT)) {
        mr_buf_add_text(out, "{\"type\":\"json_object\"}");
        return true;
    }
    mr_scan scan = {.text = schema};
    while (mr_scan_next(&scan, err)) continue;
    if (scan.broken) return mr_fail_in(err, "response_format: the schema");
    mr_buf_add_text(out, "{\"type\":\"json_schema\",\"json_schema\":{\"schema\":");
    mr_buf_add_str(out, schema);
    mr_buf_add_text(out, "}}");
    return true;
}
