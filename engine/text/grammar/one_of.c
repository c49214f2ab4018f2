#include "engine/text/grammar/one_of.h"

#include "engine/text/grammar/keywords.h"

/* Past one $ref. NULL for a schema that null may match whatever else it says. */
static json_t *resolve(json_t *root, json_t *schema) {
    const char *ref = json_string_value(json_object_get(schema, "$ref"));
    json_t *target = ref ? mr_follow_ref(root, ref) : schema;
    return json_object_get(schema, "nullable") || json_object_get(target, "nullable") ? NULL : target;
}

static bool differ_in_type(json_t *root, const json_t *branches) {
    unsigned seen = 0;
    for (size_t i = 0; i < json_array_size(branches); i++) {
        unsigned type = mr_type_named(json_object_get(resolve(root, json_array_get(branches, i)), "type"));
        if (!type || (type & seen)) return false;
        seen |= type;
    }
    return true;
}

/* Only for values with one spelling: 1.0 equals 1. */
static bool add_new_value(json_t *seen, const json_t *value) {
    if (!value || json_is_real(value) || json_is_array(value) || json_is_object(value)) return false;
    mr_str text = mr_literal_text(value);
    bool is_new = !json_object_get(seen, text.data);
    json_object_set_new(seen, text.data, json_null());
    mr_str_free(&text);
    return is_new;
}

static bool add_new_values(json_t *seen, const json_t *schema) {
    const json_t *values = json_object_get(schema, "enum");
    if (!json_is_array(values)) return add_new_value(seen, json_object_get(schema, "const"));
    for (size_t i = 0; i < json_array_size(values); i++) {
        if (!add_new_value(seen, json_array_get(values, i))) return false;
    }
    return true;
}

/* In the values of `key`, or with NULL in their own. */
static bool differ_in_values(json_t *root, const json_t *branches, const char *key) {
    json_t *seen = json_object();
    bool differ = true;
    for (size_t i = 0; differ && i < json_array_size(branches); i++) {
        json_t *schema = resolve(root, json_array_get(branches, i));
        if (key) {
            differ = mr_type_named(json_object_get(schema, "type")) == MR_TYPE_OBJECT;
            schema = resolve(root, json_object_get(json_object_get(schema, "properties"), key));
        }
        differ = differ && add_new_values(seen, schema);
    }
    json_decref(seen);
    return differ;
}

/* The first key with a const. */
static const char *find_tag(json_t *root, json_t *object) {
    const char *key = NULL;
    json_t *property = NULL;
    json_object_foreach(json_object_get(object, "properties"), key, property) {
        if (json_object_get(resolve(root, property), "const")) return key;
    }
    return NULL;
}

bool mr_one_of_separate(json_t *root, const json_t *schema) {
    const json_t *branches = json_object_get(schema, "oneOf");
    if (differ_in_type(root, branches) || differ_in_values(root, branches, NULL)) return true;
    const char *tag =
        json_string_value(json_object_get(json_object_get(schema, "discriminator"), "propertyName"));
    if (!tag) tag = find_tag(root, resolve(root, json_array_get(branches, 0)));
    if (!tag || !differ_in_values(root, branches, tag)) return false;
    for (size_t i = 0; i < json_array_size(branches); i++) {
        json_t *object = resolve(root, json_array_get(branches, i));
        if (!json_object_get(object, "required")) json_object_set_new(object, "required", json_array());
        json_array_append_new(json_object_get(object, "required"), json_string(tag));
    }
    return true;
}
