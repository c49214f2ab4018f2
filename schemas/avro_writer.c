#include "schemas/avro_writer.h"

#include <assert.h>
#include <avro.h>
#include <string.h>

#include "base/alloc.h"
#include "schemas/metadata.h"

struct mr_avro_writer {
    avro_value_iface_t *values;
};

/* Avro C gets only calls that suit the value's type: all that it can lack is memory. */
static void must(int status) {
    if (status == ENOMEM) mr_out_of_memory();
    assert(status == 0);
}

/* Every generic value has this method. */
static avro_type_t type_of(const avro_value_t *value) {
    return value->iface->get_type(value->iface, value->self);
}

mr_avro_writer *mr_avro_writer_create(const char *schema, mr_error *err) {
    avro_schema_t parsed = NULL;
    avro_value_iface_t *values = NULL;
    if (avro_schema_from_json_length(schema, strlen(schema), &parsed) == 0) {
        values = avro_generic_class_from_schema(parsed);
        avro_schema_decref(parsed);
    }
    if (!values) {
        mr_error_set(err, MR_BAD_INPUT, "unusable Avro schema: %s", avro_strerror());
        return NULL;
    }
    mr_avro_writer *writer = mr_alloc(1, sizeof *writer);
    writer->values = values;
    return writer;
}

void mr_avro_writer_destroy(mr_avro_writer *writer) {
    if (!writer) return;
    avro_value_iface_decref(writer->values);
    free(writer);
}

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
    mr_str text = json_is_string(from) ? mr_json_str(from) : MR_STR("");
    switch (type_of(value)) {
    case AVRO_BOOLEAN: must(avro_value_set_boolean(value, json_is_true(from))); break;
    case AVRO_INT32: must(avro_value_set_int(value, (int32_t)json_integer_value(from))); break;
    case AVRO_INT64: must(avro_value_set_long(value, json_integer_value(from))); break;
    case AVRO_FLOAT: must(avro_value_set_float(value, (float)json_number_value(from))); break;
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

void mr_avro_write_record(const mr_avro_writer *writer, json_t *fields, mr_buf *out) {
    mr_metadata_to_avro(fields);
    avro_value_t record = {0};
    must(avro_generic_value_new(writer->values, &record));
    fill(&record, fields);
    size_t size = 0;
    must(avro_value_sizeof(&record, &size));
    avro_writer_t memory = avro_writer_memory(mr_buf_extend(out, size), (int64_t)size);
    if (!memory) mr_out_of_memory();
    must(avro_value_write(memory, &record));
    avro_writer_free(memory);
    avro_value_decref(&record);
}
