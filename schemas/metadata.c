#include "schemas/metadata.h"

#include <assert.h>
#include <string.h>

#include "schemas/fields.h"

typedef struct {
    json_t *map;       /* each value is a string or null */
    json_t *json_keys; /* an object, used as a set */
} parts;

static void free_parts(parts *metadata) {
    json_decref(metadata->map);
    json_decref(metadata->json_keys);
}

/* Parsing only checks the numbers: as reals, integers of any length pass. The caller frees the parts. */
static bool split(const mr_json_span *span, parts *out, mr_error *err) {
    out->json_keys = mr_json_made(json_object());
    out->map = mr_json_parse(span, MR_MAX_FIELD_VALUES, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, err);
    if (!out->map) return false;
    if (!json_is_object(out->map)) return mr_field_mismatch("it", out->map, "an object", err);
    if (json_object_size(out->map) > MR_MAX_METADATA_KEYS) {
        return mr_fail(err, MR_JOB_TOO_LONG, "it has more than the limit of %d keys", MR_MAX_METADATA_KEYS);
    }
    /* jansson keeps keys in the order of the text, so the two walks are in step. */
    mr_scan scan = {.text = span->text};
    for (void *at = json_object_iter(out->map); at && mr_scan_next(&scan, err);
         at = json_object_iter_next(out->map, at)) {
        const json_t *value = json_object_iter_value(at);
        if (json_is_string(value) || json_is_null(value)) continue;
        mr_buf text = {0};
        mr_scan_compact(&text, scan.value.text);
        json_object_iter_set_new(out->map, at, mr_json_bytes(mr_buf_str(&text)));
        mr_json_set(out->json_keys, json_object_iter_key(at), json_null());
        mr_buf_free(&text);
    }
    return true;
}

static json_t *join(const parts *metadata, mr_error *err) {
    mr_buf text = {0};
    mr_buf_add_byte(&text, '{');
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(metadata->map, key, value) {
        mr_json_print_key(&text, key);
        if (json_object_get(metadata->json_keys, key)) {
            mr_buf_add_str(&text, mr_json_str(value));
        } else {
            mr_json_print_exactly(&text, value);
        }
    }
    mr_buf_add_byte(&text, '}');
    json_t *joined = text.size <= MR_MAX_METADATA_BYTES ? mr_json_bytes(mr_buf_str(&text)) : NULL;
    if (!joined) {
        mr_error_set(err, MR_JOB_TOO_LONG,
                     "it has %zu bytes, but the limit is %d: keep large data elsewhere, and join it by id",
                     text.size, MR_MAX_METADATA_BYTES);
    }
    mr_buf_free(&text);
    return joined;
}

json_t *mr_metadata_from_json(const mr_json_span *span, mr_error *err) {
    parts metadata = {0};
    json_t *text = split(span, &metadata, err) ? join(&metadata, err) : NULL;
    free_parts(&metadata);
    return text;
}

static bool read_json_keys(const json_t *list, parts *metadata, mr_error *err) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        mr_str key = mr_json_str(json_array_get(list, i));
        if (!key.data) return mr_fail(err, MR_BAD_JOB, "metadata_json_keys must be a list of strings");
        mr_str value =
            mr_json_str(mr_str_is(key, key.data) ? json_object_get(metadata->map, key.data) : NULL);
        /* A key that is listed again is not scanned again. */
        if (!value.data || !(json_object_get(metadata->json_keys, key.data) || mr_scan_is_one_value(value))) {
            return mr_fail(err, MR_BAD_JOB, "metadata_json_keys lists \"%.64s\", which holds no JSON value",
                           key.data);
        }
        mr_json_set(metadata->json_keys, key.data, json_null());
    }
    return true;
}

static bool holds_only_strings(json_t *map) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(map, key, value) {
        if (!json_is_string(value) && !json_is_null(value)) return false;
    }
    return true;
}

static json_t *from_text(const json_t *text, mr_error *err) {
    mr_json_span span = mr_scan_measure(mr_json_str(text));
    return mr_metadata_from_json(&span, err);
}

/* Values that claim to be JSON are as untrusted as a JSON job's, so they take the same way in. */
static json_t *join_untrusted(const parts *metadata, mr_error *err) {
    if (json_is_string(metadata->map)) return from_text(metadata->map, err);
    if (!json_is_object(metadata->map)) {
        mr_field_mismatch("it", metadata->map, "a map, a record, or a JSON object in a string", err);
        return NULL;
    }
    json_t *joined = join(metadata, err);
    if (!joined || (!json_object_size(metadata->json_keys) && holds_only_strings(metadata->map)))
        return joined;
    json_t *text = from_text(joined, err);
    json_decref(joined);
    return text;
}

static bool field_from_avro(json_t *record, const char *name, const json_t *json_keys, mr_error *err) {
    parts metadata = {json_incref(mr_field(record, name)), mr_json_made(json_object())};
    json_t *text = NULL;
    if (read_json_keys(json_keys, &metadata, err)) {
        text = metadata.map ? join_untrusted(&metadata, err) : json_null();
    }
    if (metadata.map) mr_json_set(record, name, text ? text : json_null());
    free_parts(&metadata);
    return text || mr_fail_in(err, "%s", name);
}

bool mr_metadata_is_text(const char *field) {
    return strcmp(field, "metadata") == 0 || strcmp(field, "chat_template_kwargs") == 0 ||
           strcmp(field, "response_format") == 0;
}

bool mr_metadata_from_avro(json_t *record, mr_error *err) {
    bool ok = field_from_avro(record, "metadata", json_object_get(record, "metadata_json_keys"), err) &&
              field_from_avro(record, "chat_template_kwargs", NULL, err) &&
              field_from_avro(record, "response_format", NULL, err);
    json_object_del(record, "metadata_json_keys");
    return ok;
}

void mr_metadata_to_avro(json_t *record) {
    mr_json_span span = {.text = mr_json_str(json_object_get(record, "metadata"))};
    if (!span.text.data) return;
    parts metadata = {0};
    mr_error err;
    bool is_canonical = split(&span, &metadata, &err);
    assert(is_canonical);
    (void)is_canonical;
    if (json_object_size(metadata.json_keys)) {
        json_t *list = mr_json_made(json_array());
        for (void *at = json_object_iter(metadata.json_keys); at;
             at = json_object_iter_next(metadata.json_keys, at)) {
            mr_json_append(list, mr_json_bytes(mr_str_of(json_object_iter_key(at))));
        }
        mr_json_set(record, "metadata_json_keys", list);
    }
    mr_json_set(record, "metadata", json_incref(metadata.map));
    free_parts(&metadata);
}
