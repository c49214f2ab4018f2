/* Each schema within the document is a part, with a union of its own. Parts are read in the order in which
 * they are met, so that neither nesting nor a cycle of $ref recurses. */
#include "engine/text/grammar/schema.h"

#include "base/alloc.h"
#include "engine/text/grammar/keywords.h"
#include "engine/text/grammar/one_of.h"

typedef struct {
    json_t *schema;
    char *path; /* for messages */
    int32_t shape;
    int32_t object; /* its shape for objects, or MR_NO_SHAPE */
} part;

typedef struct {
    json_t *root;
    mr_shapes *shapes;
    part *parts; /* with room for the most that there may be */
    size_t n_parts, n_uses, one_ofs_left;
    part *current;
    mr_error *err;
} reader;

/* The pointer lasts until the next shape is added. */
static mr_shape *shape_at(const reader *r, int32_t index) {
    return &r->shapes->all[index];
}

static int32_t add_shape(const reader *r, mr_shape shape) {
    mr_shapes *shapes = r->shapes;
    shapes->all = mr_grow(shapes->all, &shapes->capacity, shapes->count + 1, sizeof shape);
    shapes->all[shapes->count] = shape;
    shapes->all[shapes->count].rest = MR_NO_SHAPE;
    return (int32_t)shapes->count++;
}

static bool add_member(const reader *r, int32_t owner, int32_t member) {
    if (member == MR_NO_SHAPE) return false;
    mr_shape *shape = shape_at(r, owner);
    shape->members = mr_realloc(shape->members, (size_t)shape->n_members + 1, sizeof(mr_member));
    shape->members[shape->n_members++] = (mr_member){.shape = member};
    return true;
}

static int32_t add_alternative(const reader *r, mr_shape shape) {
    int32_t index = add_shape(r, shape);
    add_member(r, r->current->shape, index);
    return index;
}

/* The union for a schema, to be read later if it is new. Takes `path`. MR_NO_SHAPE past the limit. */
static int32_t use(reader *r, json_t *schema, char *path) {
    size_t index = 0;
    while (index < r->n_parts && r->parts[index].schema != schema) index++;
    if (++r->n_uses > MR_MAX_SCHEMA_PARTS) {
        free(path);
        mr_error_set(r->err, MR_BAD_JOB, "there are over %d schemas within it: ask for less in one job",
                     MR_MAX_SCHEMA_PARTS);
        return MR_NO_SHAPE;
    }
    if (index < r->n_parts) {
        free(path);
    } else {
        r->parts[r->n_parts++] =
            (part){schema, path, add_shape(r, (mr_shape){.kind = MR_SHAPE_UNION}), MR_NO_SHAPE};
    }
    return r->parts[index].shape;
}

/* For the value of a keyword of the current part. Any value matches where that is absent. */
static int32_t use_keyword(reader *r, const char *keyword) {
    json_t *schema = json_object_get(r->current->schema, keyword);
    return use(r, schema ? schema : json_true(), mr_sprintf("%.300s/%s", r->current->path, keyword));
}

static bool use_list(reader *r, int32_t owner, const char *keyword) {
    const json_t *list = json_object_get(r->current->schema, keyword);
    for (size_t i = 0; i < json_array_size(list); i++) {
        char *path = mr_sprintf("%.300s/%s/%zu", r->current->path, keyword, i);
        if (!add_member(r, owner, use(r, json_array_get(list, i), path))) return false;
    }
    return true;
}

static bool set_rest(const reader *r, int32_t owner, int32_t rest) {
    shape_at(r, owner)->rest = rest;
    return rest != MR_NO_SHAPE;
}

static uint32_t count_or(const json_t *schema, const char *keyword, uint32_t fallback) {
    const json_t *value = json_object_get(schema, keyword);
    return value ? (uint32_t)MR_MIN(json_number_value(value), MR_UNBOUNDED) : fallback;
}

/* Those of `values` that have one of `types` and, unless it is NULL, equal `only`. */
static void add_literals(const reader *r, const json_t *values, unsigned types, const json_t *only) {
    mr_shape shape = {.kind = MR_SHAPE_LITERALS,
                      .literals = mr_alloc(json_array_size(values) + 1, sizeof(mr_literal))};
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        if ((mr_type_of(value) & types) && (!only || json_equal(value, only)))
            shape.literals[shape.n_literals++].text = mr_literal_text(value);
    }
    add_alternative(r, shape);
}

static void add_words(const reader *r, unsigned types) {
    json_t *words = json_pack("[bbn]", true, false);
    add_literals(r, words, types, NULL);
    json_decref(words);
}

static void add_strings(const reader *r, const json_t *schema) {
    uint32_t min = count_or(schema, "minLength", 0), max = count_or(schema, "maxLength", MR_UNBOUNDED);
    const char *name = json_string_value(json_object_get(schema, "format"));
    const mr_string_format *format = name ? mr_string_format_find(name) : NULL;
    if (!format) add_alternative(r, (mr_shape){.kind = MR_SHAPE_STRING, .min = min, .max = max});
    for (size_t i = 0; format && i < MR_COUNT(format->layouts) && format->layouts[i]; i++) {
        size_t length = mr_str_of(format->layouts[i]).size - 2;
        if (length >= min && length <= max)
            add_alternative(r, (mr_shape){.kind = MR_SHAPE_FORMAT, .layout = format->layouts[i]});
    }
}

static bool add_array(reader *r, const json_t *schema) {
    int32_t array = add_alternative(r, (mr_shape){.kind = MR_SHAPE_ARRAY,
                                                  .min = count_or(schema, "minItems", 0),
                                                  .max = count_or(schema, "maxItems", MR_UNBOUNDED)});
    if (!json_is_array(json_object_get(schema, "items")))
        return use_list(r, array, "prefixItems") && set_rest(r, array, use_keyword(r, "items"));
    if (!json_object_get(schema, "prefixItems")) return use_list(r, array, "items"); /* a tuple of draft 7 */
    return mr_fail(r->err, MR_BAD_JOB, "items must be one schema where there is prefixItems");
}

static bool add_property(const reader *r, const char *key, int32_t value) {
    if (!add_member(r, r->current->object, value)) return false;
    mr_shape *object = shape_at(r, r->current->object);
    json_t *name = json_string(key);
    object->literals = mr_realloc(object->literals, (size_t)object->n_members, sizeof(mr_literal));
    object->literals[object->n_literals++] = (mr_literal){mr_literal_text(name), object->n_members - 1};
    json_decref(name);
    return true;
}

/* The names in `required`, as keys. */
static json_t *required_names(const json_t *schema) {
    const json_t *required = json_object_get(schema, "required");
    json_t *names = json_object();
    for (size_t i = 0; names && i < json_array_size(required); i++) {
        mr_str name = mr_str_of(json_string_value(json_array_get(required, i)));
        if (name.data && name.size == json_string_length(json_array_get(required, i))) {
            json_object_set_new(names, name.data, json_null());
        } else {
            json_decref(names);
            names = NULL;
        }
    }
    return names;
}

/* A schema that lists keys gets no others, unless it asks for them. */
static bool add_object(reader *r, const json_t *schema) {
    json_t *properties = json_object_get(schema, "properties"), *required = required_names(schema),
           *value = NULL;
    if (!required) return mr_fail(r->err, MR_BAD_JOB, "required must be a list of keys");
    r->current->object = add_alternative(r, (mr_shape){.kind = MR_SHAPE_OBJECT});
    const char *key = NULL;
    bool ok = true;
    json_object_foreach(properties, key, value) {
        ok = ok && add_property(r, key,
                                use(r, value, mr_sprintf("%.300s/properties/%.80s", r->current->path, key)));
    }
    json_object_foreach(required, key, value) {
        if (!json_object_get(properties, key))
            ok = ok && add_property(r, key, use_keyword(r, "additionalProperties"));
    }
    json_decref(required);
    if (!ok || (properties && !json_object_get(schema, "additionalProperties"))) return ok;
    return set_rest(r, r->current->object, use_keyword(r, "additionalProperties"));
}

/* Once all parts are read, since a oneOf may add to `required`. */
static void mark_required(const reader *r, const part *owner) {
    json_t *required = required_names(owner->schema),
           *properties = json_object_get(owner->schema, "properties");
    const mr_shape *object = shape_at(r, owner->object);
    void *place = json_object_iter(properties);
    for (int32_t i = 0; i < object->n_members; i++, place = json_object_iter_next(properties, place))
        object->members[i].is_required = !place || json_object_get(required, json_object_iter_key(place));
    json_decref(required);
}

static bool add_types(reader *r, const json_t *schema, unsigned types) {
    if (types & (MR_TYPE_NULL | MR_TYPE_BOOLEAN)) add_words(r, types);
    if (types & MR_TYPE_STRING) add_strings(r, schema);
    if (types & MR_TYPE_NUMBER) {
        mr_number_range range = mr_number_range_of(schema, !(types & MR_TYPE_FRACTION));
        add_alternative(r, (mr_shape){.kind = MR_SHAPE_NUMBER, .range = range});
    }
    return (!(types & MR_TYPE_ARRAY) || add_array(r, schema)) &&
           (!(types & MR_TYPE_OBJECT) || add_object(r, schema));
}

static bool add_ref(reader *r, const char *ref) {
    json_t *target = mr_follow_ref(r->root, ref);
    if (target) return add_member(r, r->current->shape, use(r, target, mr_sprintf("%.300s", ref)));
    return mr_fail(r->err, MR_BAD_JOB,
                   "$ref \"%.200s\" points to nothing in this schema: give a path such as #/$defs/Name", ref);
}

static bool add_branches(reader *r, const json_t *schema) {
    if (json_array_size(json_object_get(schema, "allOf")) > 1)
        return mr_fail(r->err, MR_BAD_JOB, "allOf can be enforced only with one schema in it: merge them");
    int32_t owner = r->current->shape;
    if (!use_list(r, owner, "allOf") || !use_list(r, owner, "anyOf") || !use_list(r, owner, "oneOf"))
        return false;
    if (!json_object_get(schema, "oneOf")) return true;
    if (r->one_ofs_left-- == 0)
        return mr_fail(r->err, MR_BAD_JOB, "the schema has too many of oneOf for its size: use anyOf");
    if (mr_one_of_separate(r->root, schema)) return true;
    return mr_fail(r->err, MR_BAD_JOB,
                   "oneOf cannot be enforced where a value might match two branches: use anyOf");
}

static bool read_part(reader *r) {
    json_t *schema = r->current->schema;
    if (json_is_boolean(schema)) return add_types(r, schema, json_is_true(schema) ? MR_TYPE_ANY : 0);
    if (!json_is_object(schema))
        return mr_fail(r->err, MR_BAD_JOB, "a schema must be an object, such as {\"type\": \"string\"}");
    unsigned types = 0;
    if (!mr_keywords_check(schema, &types, r->err)) return false;
    if (schema != r->root && json_object_get(schema, "$id"))
        return mr_fail(r->err, MR_BAD_JOB,
                       "$id changes what $ref means, and can stand only at the top: remove it");
    if (json_is_true(json_object_get(schema, "nullable"))) add_words(r, MR_TYPE_NULL);

    const json_t *ref = json_object_get(schema, "$ref");
    if (ref) return add_ref(r, json_string_value(ref));
    if (json_object_get(schema, "anyOf") || json_object_get(schema, "oneOf") ||
        json_object_get(schema, "allOf"))
        return add_branches(r, schema);

    json_t *only = json_object_get(schema, "const"), *values = json_incref(json_object_get(schema, "enum"));
    if (!only && !values) return add_types(r, schema, types);
    if (!values) values = json_pack("[O]", only);
    add_literals(r, values, types, only);
    json_decref(values);
    return true;
}

bool mr_schema_compile(mr_str text, mr_shapes *shapes, mr_error *err) {
    json_error_t problem;
    json_t *root =
        json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &problem);
    if (!root && json_error_code(&problem) == json_error_numeric_overflow)
        return mr_fail(err, MR_BAD_JOB, "the schema has a number that does not fit 64 bits (%s)",
                       problem.text);
    if (!root) return mr_fail(err, MR_BAD_JOB, "the schema is not valid JSON: %s", problem.text);
    reader r = {.root = root,
                .shapes = shapes,
                .parts = mr_alloc(MR_MAX_SCHEMA_PARTS, sizeof(part)),
                .err = err,
                .one_ofs_left = MR_MAX_ONE_OF_BYTES / text.size};
    use(&r, root, mr_strdup("#"));
    bool ok = true;
    for (r.current = r.parts; ok && r.current < r.parts + r.n_parts; r.current++)
        ok = read_part(&r) || mr_fail_in(err, "the schema, at %s", r.current->path);
    for (size_t i = 0; i < r.n_parts; i++) {
        if (ok && r.parts[i].object != MR_NO_SHAPE) mark_required(&r, &r.parts[i]);
        free(r.parts[i].path);
    }
    free(r.parts);
    json_decref(root);
    return ok && mr_shapes_settle(shapes, err);
}
