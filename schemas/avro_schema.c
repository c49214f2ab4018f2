#include "schemas/avro_schema.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/limits.h"

static const char *const kind_names[] = {"null",   "boolean", "int",  "long",  "float", "double", "bytes",
                                         "string", "fixed",   "enum", "array", "map",   "record"};

typedef struct {
    mr_avro_schema *schema;
    mr_buf canonical; /* the specification's Parsing Canonical Form, which is written as the text is read */
    int depth;
    mr_error *err;
} parser;

static mr_avro_type *parse_type(parser *p, const json_t *json, mr_str space);

/* NULL unless it is a string that can be a name. */
static const char *name_of(const json_t *json) {
    mr_str text = mr_json_str(json);
    return text.size && strlen(text.data) == text.size ? text.data : NULL;
}

static mr_avro_type *new_type(parser *p, mr_avro_kind kind, size_t n_parts) {
    mr_avro_schema *schema = p->schema;
    mr_avro_type *type = mr_alloc(1, sizeof *type);
    *type = (mr_avro_type){.kind = kind, .n_parts = n_parts};
    if (n_parts) type->parts = mr_alloc(n_parts, sizeof *type->parts);
    schema->types = mr_grow(schema->types, &schema->capacity, schema->n_types + 1, sizeof(mr_avro_type *));
    return schema->types[schema->n_types++] = type;
}

/* ---- Names ---- */

static char *full_name(mr_str space, const char *name) {
    if (strchr(name, '.') || !space.size) return mr_strdup(name + (name[0] == '.'));
    return mr_sprintf("%.*s.%s", (int)space.size, space.data, name);
}

static mr_str space_of(const char *full) {
    const char *dot = strrchr(full, '.');
    return (mr_str){full, dot ? (size_t)(dot - full) : 0};
}

static bool check_name(const parser *p, const char *full) {
    return strlen(full) <= MR_MAX_AVRO_NAME_BYTES ||
           mr_fail(p->err, MR_BAD_INPUT, "the name %.64s... is past the limit of %d bytes", full,
                   MR_MAX_AVRO_NAME_BYTES);
}

/* `type` is the newest, and can be referred to from now on, from inside itself too. */
static bool define(parser *p, mr_avro_type *type, const json_t *json, mr_str space) {
    const char *name = name_of(json_object_get(json, "name"));
    if (!name) return mr_fail(p->err, MR_BAD_INPUT, "a type that is %s has no name", kind_names[type->kind]);
    mr_str own_space = mr_json_str(json_object_get(json, "namespace"));
    type->name = full_name(own_space.data ? own_space : space, name);
    if (!check_name(p, type->name)) return false;
    if (json_object_get(p->schema->names, type->name)) {
        return mr_fail(p->err, MR_BAD_INPUT, "%s is defined twice", type->name);
    }
    mr_json_set(p->schema->names, type->name, json_integer((json_int_t)p->schema->n_types - 1));
    mr_buf_printf(&p->canonical, "{\"name\":\"%s\",\"type\":\"%s\",", type->name, kind_names[type->kind]);
    return true;
}

static mr_avro_type *find(parser *p, const char *name, mr_str space) {
    char *full = full_name(space, name);
    const json_t *index = json_object_get(p->schema->names, full);
    free(full);
    if (!index) index = json_object_get(p->schema->names, name);
    if (!index) {
        mr_error_set(p->err, MR_BAD_INPUT, "the type \"%.64s\" is not defined", name);
        return NULL;
    }
    mr_avro_type *type = p->schema->types[json_integer_value(index)];
    mr_buf_printf(&p->canonical, "\"%s\"", type->name);
    return type;
}

/* ---- Types ---- */

static bool parse_field(parser *p, mr_avro_part *field, const json_t *json, const char *record,
                        json_t *seen) {
    field->name = name_of(json_object_get(json, "name"));
    if (!field->name) return mr_fail(p->err, MR_BAD_INPUT, "a field of %s has no name", record);
    if (!check_name(p, field->name)) return false;
    if (json_object_get(seen, field->name)) {
        return mr_fail(p->err, MR_BAD_INPUT, "%s has two fields named %.64s", record, field->name);
    }
    mr_buf_printf(&p->canonical, "%s{\"name\":\"%s\",\"type\":", json_object_size(seen) ? "," : "",
                  field->name);
    mr_json_set(seen, field->name, json_null());
    field->must_be_understood = json_is_true(json_object_get(json, "must_understand"));
    field->type = parse_type(p, json_object_get(json, "type"), space_of(record));
    mr_buf_add_byte(&p->canonical, '}');
    return field->type || mr_fail_in(p->err, "%.64s", field->name);
}

static bool parse_fields(parser *p, mr_avro_type *type, const json_t *fields) {
    if (!json_is_array(fields)) return mr_fail(p->err, MR_BAD_INPUT, "%s has no list of fields", type->name);
    mr_buf_add_text(&p->canonical, "\"fields\":[");
    json_t *seen = mr_json_made(json_object());
    bool ok = true;
    for (size_t i = 0; ok && i < type->n_parts; i++) {
        ok = parse_field(p, &type->parts[i], json_array_get(fields, i), type->name, seen);
    }
    json_decref(seen);
    mr_buf_add_text(&p->canonical, "]}");
    return ok;
}

static bool parse_symbols(parser *p, mr_avro_type *type, json_t *symbols) {
    type->symbols = symbols;
    bool ok = json_is_array(symbols);
    mr_buf_add_text(&p->canonical, "\"symbols\":[");
    for (size_t i = 0; ok && i < json_array_size(symbols); i++) {
        const char *symbol = name_of(json_array_get(symbols, i));
        ok = symbol && strlen(symbol) <= MR_MAX_AVRO_NAME_BYTES;
        if (ok) mr_buf_printf(&p->canonical, "%s\"%s\"", i ? "," : "", symbol);
    }
    mr_buf_add_text(&p->canonical, "]}");
    return ok || mr_fail(p->err, MR_BAD_INPUT, "the symbols of %s are not a list of names", type->name);
}

static bool parse_size(parser *p, mr_avro_type *type, const json_t *size) {
    type->size = json_is_integer(size) ? json_integer_value(size) : -1;
    mr_buf_printf(&p->canonical, "\"size\":%" PRId64 "}", type->size);
    return type->size >= 0 || mr_fail(p->err, MR_BAD_INPUT, "%s has no size", type->name);
}

static bool parse_items(parser *p, mr_avro_type *type, const json_t *json, mr_str space) {
    const char *attribute = type->kind == MR_AVRO_ARRAY ? "items" : "values";
    mr_buf_printf(&p->canonical, "{\"type\":\"%s\",\"%s\":", kind_names[type->kind], attribute);
    type->parts[0].type = parse_type(p, json_object_get(json, attribute), space);
    mr_buf_add_byte(&p->canonical, '}');
    return type->parts[0].type != NULL;
}

static mr_avro_type *parse_union(parser *p, const json_t *branches, mr_str space) {
    mr_avro_type *type = new_type(p, MR_AVRO_UNION, json_array_size(branches));
    mr_buf_add_byte(&p->canonical, '[');
    for (size_t i = 0; i < type->n_parts; i++) {
        if (i) mr_buf_add_byte(&p->canonical, ',');
        const mr_avro_type *branch = type->parts[i].type = parse_type(p, json_array_get(branches, i), space);
        if (!branch) return NULL;
        if (branch->kind == MR_AVRO_UNION) {
            mr_error_set(p->err, MR_BAD_INPUT, "a union holds another union");
            return NULL;
        }
    }
    mr_buf_add_byte(&p->canonical, ']');
    return type;
}

static mr_avro_type *parse_kind(parser *p, mr_avro_kind kind, const json_t *json, mr_str space) {
    const json_t *fields = json_object_get(json, "fields");
    bool has_items = kind == MR_AVRO_ARRAY || kind == MR_AVRO_MAP;
    mr_avro_type *type = new_type(p, kind, kind == MR_AVRO_RECORD ? json_array_size(fields) : has_items);
    type->logical = name_of(json_object_get(json, "logicalType"));
    type->scale = json_integer_value(json_object_get(json, "scale"));
    if (type->logical && !check_name(p, type->logical)) return NULL;
    bool ok = true;
    if (has_items) {
        ok = parse_items(p, type, json, space);
    } else if (kind == MR_AVRO_RECORD) {
        ok = define(p, type, json, space) && parse_fields(p, type, fields);
    } else if (kind == MR_AVRO_ENUM) {
        ok = define(p, type, json, space) && parse_symbols(p, type, json_object_get(json, "symbols"));
    } else if (kind == MR_AVRO_FIXED) {
        ok = define(p, type, json, space) && parse_size(p, type, json_object_get(json, "size"));
    } else {
        mr_buf_printf(&p->canonical, "\"%s\"", kind_names[kind]);
    }
    return ok ? type : NULL;
}

static mr_avro_type *parse_any(parser *p, const json_t *json, mr_str space) {
    if (json_is_array(json)) return parse_union(p, json, space);
    const char *name = name_of(json_is_object(json) ? json_object_get(json, "type") : json);
    if (!name) {
        mr_error_set(p->err, MR_BAD_INPUT,
                     "a type is missing: it is a name, a list, or an object with \"type\"");
        return NULL;
    }
    for (size_t kind = 0; kind < MR_COUNT(kind_names); kind++) {
        bool can_be = kind <= MR_AVRO_STRING || json_is_object(json);
        if (can_be && strcmp(name, kind_names[kind]) == 0)
            return parse_kind(p, (mr_avro_kind)kind, json, space);
    }
    return find(p, name, space);
}

static mr_avro_type *parse_type(parser *p, const json_t *json, mr_str space) {
    if (p->depth == MR_MAX_NESTING) {
        mr_error_set(p->err, MR_BAD_INPUT, "types nest deeper than the limit of %d", MR_MAX_NESTING);
        return NULL;
    }
    p->depth++;
    mr_avro_type *type = parse_any(p, json, space);
    p->depth--;
    return type;
}

/* ---- Schemas ---- */

static uint64_t fingerprint(mr_str canonical) {
    static const uint64_t polynomial = 0xC15D213AA4D7A795;
    uint64_t crc = polynomial;
    for (size_t i = 0; i < canonical.size; i++) {
        crc ^= (unsigned char)canonical.data[i];
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? polynomial : 0);
    }
    return crc;
}

bool mr_avro_schema_add(mr_avro_schema *schema, mr_str text, mr_error *err) {
    schema->text_bytes += text.size;
    if (schema->text_bytes > MR_MAX_SCHEMA_BYTES) {
        return mr_fail(err, MR_BAD_INPUT, "the Avro schema is past the limit of %d bytes",
                       MR_MAX_SCHEMA_BYTES);
    }
    json_error_t error = {0};
    json_t *document =
        json_loadb(text.size ? text.data : "", text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!document) {
        return mr_fail(err, MR_BAD_INPUT, "the Avro schema is not JSON: %s, on line %d", error.text,
                       error.line);
    }
    if (!schema->documents) schema->documents = mr_json_made(json_array());
    if (!schema->names) schema->names = mr_json_made(json_object());
    mr_json_append(schema->documents, document);
    parser p = {.schema = schema, .err = err};
    schema->root = parse_type(&p, document, MR_STR(""));
    schema->fingerprint = fingerprint(mr_buf_str(&p.canonical));
    mr_buf_free(&p.canonical);
    return schema->root || mr_fail_in(err, "invalid Avro schema");
}

const mr_avro_type *mr_avro_schema_record(const mr_avro_schema *schema) {
    const mr_avro_type *type = schema->root;
    if (type->kind == MR_AVRO_UNION && type->n_parts == 2) {
        bool is_second = type->parts[0].type->kind == MR_AVRO_NULL;
        if (type->parts[!is_second].type->kind == MR_AVRO_NULL) type = type->parts[is_second].type;
    }
    return type->kind == MR_AVRO_RECORD ? type : NULL;
}

bool mr_avro_schema_parse(mr_avro_schema *schema, mr_str text, mr_error *err) {
    return mr_avro_schema_add(schema, text, err) &&
           (mr_avro_schema_record(schema) ||
            mr_fail(err, MR_BAD_INPUT,
                    "the Avro schema is not a record: it must have fields, such as prompt"));
}

void mr_avro_schema_free(mr_avro_schema *schema) {
    for (size_t i = 0; i < schema->n_types; i++) {
        free(schema->types[i]->name);
        free(schema->types[i]->parts);
        free(schema->types[i]);
    }
    free(schema->types);
    json_decref(schema->documents);
    json_decref(schema->names);
    *schema = (mr_avro_schema){0};
}
