#include "schemas/avro_schema.h"

#include <inttypes.h>

/* The Parsing Canonical Form is the Avro specification's. Names hold nothing that JSON would escape. */
static void add_canonical(mr_buf *out, avro_schema_t schema);

static void add_full_name(mr_buf *out, avro_schema_t named) {
    const char *space = avro_schema_namespace(named);
    bool has_space = space && *space;
    mr_buf_printf(out, "\"%s%s%s\"", has_space ? space : "", has_space ? "." : "", avro_schema_name(named));
}

static void open_named(mr_buf *out, avro_schema_t named, const char *type) {
    mr_buf_add_text(out, "{\"name\":");
    add_full_name(out, named);
    mr_buf_printf(out, ",\"type\":\"%s\",", type);
}

static void add_record(mr_buf *out, avro_schema_t schema) {
    open_named(out, schema, "record");
    mr_buf_add_text(out, "\"fields\":[");
    for (int i = 0; i < (int)avro_schema_record_size(schema); i++) {
        mr_buf_printf(out, "%s{\"name\":\"%s\",\"type\":", i ? "," : "",
                      avro_schema_record_field_name(schema, i));
        add_canonical(out, avro_schema_record_field_get_by_index(schema, i));
        mr_buf_add_byte(out, '}');
    }
    mr_buf_add_text(out, "]}");
}

static void add_enum(mr_buf *out, avro_schema_t schema) {
    open_named(out, schema, "enum");
    mr_buf_add_text(out, "\"symbols\":[");
    for (int i = 0; i < avro_schema_enum_number_of_symbols(schema); i++) {
        mr_buf_printf(out, "%s\"%s\"", i ? "," : "", avro_schema_enum_get(schema, i));
    }
    mr_buf_add_text(out, "]}");
}

static void add_union(mr_buf *out, avro_schema_t schema) {
    mr_buf_add_byte(out, '[');
    for (int i = 0; i < (int)avro_schema_union_size(schema); i++) {
        if (i) mr_buf_add_byte(out, ',');
        add_canonical(out, avro_schema_union_branch(schema, i));
    }
    mr_buf_add_byte(out, ']');
}

static void add_container(mr_buf *out, const char *type, const char *attribute, avro_schema_t inner) {
    mr_buf_printf(out, "{\"type\":\"%s\",\"%s\":", type, attribute);
    add_canonical(out, inner);
    mr_buf_add_byte(out, '}');
}

static void add_canonical(mr_buf *out, avro_schema_t schema) {
    switch (avro_typeof(schema)) {
    case AVRO_RECORD: add_record(out, schema); break;
    case AVRO_ENUM: add_enum(out, schema); break;
    case AVRO_UNION: add_union(out, schema); break;
    case AVRO_ARRAY: add_container(out, "array", "items", avro_schema_array_items(schema)); break;
    case AVRO_MAP: add_container(out, "map", "values", avro_schema_map_values(schema)); break;
    case AVRO_LINK: add_full_name(out, avro_schema_link_target(schema)); break;
    case AVRO_FIXED:
        open_named(out, schema, "fixed");
        mr_buf_printf(out, "\"size\":%" PRId64 "}", avro_schema_fixed_size(schema));
        break;
    default: mr_buf_printf(out, "\"%s\"", avro_schema_type_name(schema));
    }
}

static uint64_t fingerprint(avro_schema_t schema) {
    static const uint64_t polynomial = 0xC15D213AA4D7A795;
    mr_buf form = {0};
    add_canonical(&form, schema);
    uint64_t crc = polynomial;
    for (size_t i = 0; i < form.size; i++) {
        crc ^= (unsigned char)form.data[i];
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? polynomial : 0);
    }
    mr_buf_free(&form);
    return crc;
}

/* The only place that reads Avro C's error text, which is one global for all threads. */
bool mr_avro_schema_parse(mr_str text, mr_avro_schema *out, mr_error *err) {
    avro_schema_t schema = NULL;
    if (avro_schema_from_json_length(text.data, text.size, &schema) != 0) {
        return mr_fail(err, MR_BAD_INPUT, "invalid Avro schema: %s", avro_strerror());
    }
    out->schema = schema;
    if (!is_avro_record(schema)) return mr_fail(err, MR_BAD_INPUT, "the Avro schema is not a record");
    out->values = avro_generic_class_from_schema(schema);
    if (!out->values) return mr_fail(err, MR_BAD_INPUT, "unusable Avro schema: %s", avro_strerror());
    out->fingerprint = fingerprint(schema);
    return true;
}

void mr_avro_schema_free(mr_avro_schema *schema) {
    if (schema->values) avro_value_iface_decref(schema->values);
    if (schema->schema) avro_schema_decref(schema->schema);
    *schema = (mr_avro_schema){0};
}
