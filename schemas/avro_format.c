#include "schemas/avro_format.h"

#include <assert.h>
#include <math.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "schemas/avro_guard.h"
#include "schemas/metadata.h"

/* Avro C gets only checked bytes, and calls that suit the value's type: all that it can lack is memory. */
static void must(int status) {
    if (status == ENOMEM) mr_out_of_memory();
    assert(status == 0);
}

/* Every generic value has this method. */
static avro_type_t type_of(const avro_value_t *value) {
    return value->iface->get_type(value->iface, value->self);
}

/* ---- Avro to jansson ---- */

static json_t *to_json(const avro_value_t *value, mr_error *err);

static json_t *children_to_json(const avro_value_t *value, bool is_list, mr_error *err) {
    json_t *parent = mr_json_made(is_list ? json_array() : json_object());
    size_t count = 0;
    must(avro_value_get_size(value, &count));
    for (size_t i = 0; i < count; i++) {
        avro_value_t child = {0};
        const char *name = NULL;
        must(avro_value_get_by_index(value, i, &child, &name));
        json_t *item = to_json(&child, err);
        if (!item) {
            json_decref(parent);
            return NULL;
        }
        if (is_list) {
            mr_json_append(parent, item);
        } else {
            mr_json_set(parent, name, item);
        }
    }
    return parent;
}

static json_t *text_to_json(const avro_value_t *value, mr_error *err) {
    mr_str text = {0};
    must(avro_value_get_string(value, &text.data, &text.size));
    text.size--; /* Avro C counts the final NUL */
    if (mr_utf8_is_valid(text)) return mr_json_bytes(text);
    mr_error_set(err, MR_BAD_JOB, "it is not UTF-8 at byte %zu of a string: convert it to UTF-8",
                 mr_utf8_valid_size(text));
    return NULL;
}

static json_t *real_to_json(double real, mr_error *err) {
    if (isfinite(real)) return mr_json_made(json_real(real));
    mr_error_set(err, MR_BAD_JOB, "%g is not a finite number: give null to leave a field out", real);
    return NULL;
}

static json_t *to_json(const avro_value_t *value, mr_error *err) {
    int32_t small = 0;
    int64_t large = 0;
    float narrow = 0;
    double wide = 0;
    const void *bytes = NULL;
    size_t size = 0;
    avro_value_t branch = {0};
    switch (type_of(value)) {
    case AVRO_BOOLEAN: must(avro_value_get_boolean(value, &small)); return json_boolean(small);
    case AVRO_INT32: must(avro_value_get_int(value, &small)); return mr_json_made(json_integer(small));
    case AVRO_INT64: must(avro_value_get_long(value, &large)); return mr_json_made(json_integer(large));
    case AVRO_FLOAT: must(avro_value_get_float(value, &narrow)); return real_to_json(narrow, err);
    case AVRO_DOUBLE: must(avro_value_get_double(value, &wide)); return real_to_json(wide, err);
    case AVRO_STRING: return text_to_json(value, err);
    case AVRO_BYTES: must(avro_value_get_bytes(value, &bytes, &size)); break;
    case AVRO_FIXED: must(avro_value_get_fixed(value, &bytes, &size)); break;
    case AVRO_ENUM:
        must(avro_value_get_enum(value, &small));
        return mr_json_utf8(mr_str_of(avro_schema_enum_get(avro_value_get_schema(value), small)));
    case AVRO_UNION: must(avro_value_get_current_branch(value, &branch)); return to_json(&branch, err);
    case AVRO_ARRAY: return children_to_json(value, true, err);
    case AVRO_MAP:
    case AVRO_RECORD: return children_to_json(value, false, err);
    default: return json_null();
    }
    return mr_json_bytes((mr_str){bytes ? bytes : "", size});
}

static json_t *read_checked(avro_value_t *value, mr_str bytes, mr_error *err) {
    avro_reader_t reader = avro_reader_memory(bytes.data, (int64_t)bytes.size);
    if (!reader) mr_out_of_memory();
    must(avro_value_read(reader, value));
    avro_reader_free(reader);
    return to_json(value, err);
}

/* Moves `rest` past one field. False if it is corrupt, since the next one's start is then unknown. */
static bool read_field(mr_reading *reading, const avro_value_t *record, int index, mr_str *rest) {
    avro_value_t field = {0};
    const char *name = NULL;
    must(avro_value_get_by_index(record, index, &field, &name));
    avro_schema_t schema = avro_schema_record_field_get_by_index(avro_value_get_schema(record), index);
    mr_error err;
    mr_str bytes = {.data = rest->data};
    if (!mr_avro_guard(schema, *rest, reading->max_values, &bytes.size, &err)) {
        mr_reading_fail(reading, mr_error_prefix(&err, "%s", name));
        return false;
    }
    *rest = (mr_str){rest->data + bytes.size, rest->size - bytes.size};
    if (!mr_reading_wants(reading, name)) return true;
    json_t *value = read_checked(&field, bytes, &err);
    if (value) {
        mr_json_set(reading->fields, name, value);
    } else {
        mr_reading_fail(reading, mr_error_prefix(&err, "%s", name));
    }
    return true;
}

void mr_avro_read_record(mr_reading *reading, const mr_avro_schema *writer, mr_str body) {
    avro_value_t record = {0};
    must(avro_generic_value_new(writer->values, &record));
    for (int i = 0; i < (int)avro_schema_record_size(writer->schema); i++) {
        if (!read_field(reading, &record, i, &body)) break;
    }
    avro_value_decref(&record);
    mr_error err;
    if (body.size) {
        mr_reading_fail(
            reading, mr_error_set(&err, MR_BAD_JOB, "corrupt Avro: %zu bytes follow the record", body.size));
    }
    if (!mr_metadata_from_avro(reading->fields, &err)) mr_reading_fail(reading, &err);
}

/* ---- jansson to Avro ---- */

static void fill(avro_value_t *value, json_t *from);

static void fill_record(avro_value_t *value, const json_t *from) {
    size_t count = 0;
    must(avro_value_get_size(value, &count));
    for (size_t i = 0; i < count; i++) {
        avro_value_t field = {0};
        const char *name = NULL;
        must(avro_value_get_by_index(value, i, &field, &name));
        fill(&field, json_object_get(from, name));
    }
}

static void fill_map(avro_value_t *value, json_t *from) {
    const char *key = NULL;
    json_t *item = NULL;
    json_object_foreach(from, key, item) {
        avro_value_t entry = {0};
        must(avro_value_add(value, key, &entry, NULL, NULL));
        fill(&entry, item);
    }
}

static void fill_array(avro_value_t *value, const json_t *from) {
    for (size_t i = 0; i < json_array_size(from); i++) {
        avro_value_t item = {0};
        must(avro_value_append(value, &item, NULL));
        fill(&item, json_array_get(from, i));
    }
}

static void fill_optional(avro_value_t *value, json_t *from) {
    avro_value_t branch = {0};
    must(avro_value_set_branch(value, from && !json_is_null(from), &branch));
    fill(&branch, from);
}

static void fill(avro_value_t *value, json_t *from) {
    mr_str text = mr_json_str(from);
    switch (type_of(value)) {
    case AVRO_BOOLEAN: must(avro_value_set_boolean(value, json_is_true(from))); break;
    case AVRO_INT32: must(avro_value_set_int(value, (int32_t)json_integer_value(from))); break;
    case AVRO_INT64: must(avro_value_set_long(value, json_integer_value(from))); break;
    case AVRO_DOUBLE: must(avro_value_set_double(value, json_number_value(from))); break;
    case AVRO_STRING: must(avro_value_set_string_len(value, text.data, text.size + 1)); break;
    case AVRO_BYTES: must(avro_value_set_bytes(value, (void *)text.data, text.size)); break;
    case AVRO_UNION: fill_optional(value, from); break;
    case AVRO_ARRAY: fill_array(value, from); break;
    case AVRO_MAP: fill_map(value, from); break;
    case AVRO_RECORD: fill_record(value, from); break;
    default: must(avro_value_set_null(value));
    }
}

void mr_avro_write_record(mr_buf *out, const mr_avro_schema *schema, json_t *fields) {
    mr_metadata_to_avro(fields);
    avro_value_t record = {0};
    must(avro_generic_value_new(schema->values, &record));
    fill(&record, fields);
    size_t size = 0;
    must(avro_value_sizeof(&record, &size));
    avro_writer_t writer = avro_writer_memory(mr_buf_extend(out, size), (int64_t)size);
    if (!writer) mr_out_of_memory();
    must(avro_value_write(writer, &record));
    avro_writer_free(writer);
    avro_value_decref(&record);
}
