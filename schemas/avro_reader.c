#include "schemas/avro_reader.h"

#include <endian.h>
#include <inttypes.h>
#include <math.h>

#include "base/limits.h"
#include "base/utf8.h"
#include "schemas/avro_logical.h"
#include "schemas/metadata.h"

/* Two things can go wrong. Corrupt bytes end the walk, and its functions return false. A value that is sound
 * Avro but of no use, such as NaN, only fails the reading: the walk goes on, to reach the id. */
typedef struct {
    mr_reading *reading;
    mr_str rest;
    size_t values_left; /* in the whole record */
    mr_error err;

    const char *field;
    bool keeps;    /* this field's values; if not, each is read as null */
    size_t n_kept; /* of all fields together: a schema can have any number of them */
} walk;

static bool read_value(walk *w, const mr_avro_type *type, int depth, json_t **out);

static bool corrupt(walk *w, const char *what, int64_t value) {
    return mr_fail(&w->err, MR_BAD_JOB, "corrupt Avro: %s is %" PRId64, what, value);
}

static void refuse_field(walk *w, mr_error *cause) {
    mr_reading_fail(w->reading, mr_error_prefix(cause, "%.64s", w->field));
    w->keeps = false;
}

/* ---- Bytes ---- */

static bool take(walk *w, int64_t size, mr_str *taken) {
    if (size < 0) return corrupt(w, "a length", size);
    if ((uint64_t)size > w->rest.size) {
        return mr_fail(&w->err, MR_BAD_JOB,
                       "corrupt or cut-off Avro: it needs %" PRId64 " bytes, and has %zu", size,
                       w->rest.size);
    }
    *taken = (mr_str){w->rest.data, (size_t)size};
    w->rest = (mr_str){w->rest.data + size, w->rest.size - (size_t)size};
    return true;
}

/* A zigzag varint. The tenth byte has room for one bit. */
static bool take_long(walk *w, int64_t *value) {
    uint64_t bits = 0;
    for (unsigned shift = 0;; shift += 7) {
        mr_str next = {0};
        if (!take(w, 1, &next)) return false;
        uint64_t byte = (unsigned char)next.data[0];
        if (shift == 63 && byte > 1) {
            return mr_fail(&w->err, MR_BAD_JOB, "corrupt Avro: a number does not fit 64 bits");
        }
        bits |= (byte & 0x7F) << shift;
        if (byte < 0x80) break;
    }
    *value = (int64_t)((bits >> 1) ^ (0 - (bits & 1)));
    return true;
}

static bool take_between(walk *w, const char *what, int64_t low, int64_t high, int64_t *value) {
    return take_long(w, value) && ((*value >= low && *value <= high) || corrupt(w, what, *value));
}

static bool take_sized(walk *w, mr_str *taken) {
    int64_t size = 0;
    return take_long(w, &size) && take(w, size, taken);
}

/* Replaces a union by the branch that was written. */
static bool take_branch(walk *w, const mr_avro_type **type) {
    if ((*type)->kind != MR_AVRO_UNION) return true;
    int64_t index = 0;
    if (!take_between(w, "a union's index", 0, (int64_t)(*type)->n_parts - 1, &index)) return false;
    *type = (*type)->parts[index].type;
    return true;
}

/* ---- Single values ---- */

static int64_t units_in_a_ms(const char *logical) {
    if (logical && strstr(logical, "timestamp-micros")) return 1000;
    return logical && strstr(logical, "timestamp-nanos") ? 1000000 : 1;
}

static bool read_integer(walk *w, const mr_avro_type *type, json_t **out) {
    int64_t number = 0;
    if (type->kind == MR_AVRO_INT ? !take_between(w, "a 32-bit int", INT32_MIN, INT32_MAX, &number)
                                  : !take_long(w, &number)) {
        return false;
    }
    if (!w->keeps) return true;
    bool is_row = w->reading->is_row;
    if (!is_row && strcmp(w->field, "deadline") == 0) number /= units_in_a_ms(type->logical);
    *out = is_row ? mr_avro_show_integer(type, number) : mr_json_made(json_integer(number));
    return true;
}

static bool read_real(walk *w, bool is_float, json_t **out) {
    mr_str bytes = {0};
    if (!take(w, is_float ? sizeof(float) : sizeof(double), &bytes)) return false;
    if (!w->keeps) return true;
    uint64_t bits = 0;
    memcpy(&bits, bytes.data, bytes.size);
    bits = le64toh(bits);
    double wide = 0;
    float narrow = 0;
    memcpy(&wide, &bits, sizeof wide);
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);
    if (is_float) wide = narrow;
    if (isfinite(wide)) {
        *out = is_float ? mr_json_float(narrow) : mr_json_made(json_real(wide));
    } else if (!w->reading->is_row || isinf(wide)) {
        refuse_field(w, mr_error_set(&w->err, MR_BAD_JOB,
                                     "%g is not a finite number: give null to leave a field out", wide));
    }
    return true;
}

static bool read_text(walk *w, const mr_avro_type *type, json_t **out) {
    mr_str bytes = {0};
    if (type->kind == MR_AVRO_FIXED ? !take(w, type->size, &bytes) : !take_sized(w, &bytes)) return false;
    if (!w->keeps) return true;
    bool is_string = type->kind == MR_AVRO_STRING;
    bool takes_any = !is_string && w->reading->takes_any_bytes && !mr_metadata_is_text(w->field);
    json_t *shown = !is_string && w->reading->is_row ? mr_avro_show_bytes(type, bytes) : NULL;
    if (shown) {
        *out = shown;
    } else if (!is_string && type->logical) {
        refuse_field(w, mr_error_set(&w->err, MR_BAD_JOB, "a %.64s in bytes is not read: make it a string",
                                     type->logical));
    } else if (!takes_any && !mr_utf8_is_valid(bytes)) {
        refuse_field(w, mr_error_set(&w->err, MR_BAD_JOB,
                                     "it is not UTF-8 at byte %zu of a string: convert it to UTF-8",
                                     mr_utf8_valid_size(bytes)));
    } else {
        *out = mr_json_bytes(bytes);
    }
    return true;
}

static bool read_boolean(walk *w, json_t **out) {
    mr_str byte = {0};
    if (!take(w, 1, &byte)) return false;
    *out = json_boolean(byte.data[0]);
    return (unsigned char)byte.data[0] <= 1 || corrupt(w, "a boolean", (unsigned char)byte.data[0]);
}

static bool read_symbol(walk *w, json_t *symbols, json_t **out) {
    int64_t index = 0;
    if (!take_between(w, "an enum's index", 0, (int64_t)json_array_size(symbols) - 1, &index)) return false;
    if (w->keeps) *out = json_incref(json_array_get(symbols, (size_t)index));
    return true;
}

/* ---- Containers: `parent` is filled only while the field is kept ---- */

static void add_entry(walk *w, json_t *map, mr_str key_bytes, json_t *value) {
    mr_str key = mr_str_copy(key_bytes);
    if (!mr_utf8_is_valid(key) || strlen(key.data) < key.size) {
        refuse_field(w, mr_error_set(&w->err, MR_BAD_JOB, "a key is not UTF-8, or has a NUL in it"));
    } else if (json_object_get(map, key.data)) {
        refuse_field(
            w, mr_error_set(&w->err, MR_BAD_JOB, "duplicate key \"%.64s\": give each key once", key.data));
    } else if (json_object_size(map) == MR_MAX_METADATA_KEYS) {
        refuse_field(w, mr_error_set(&w->err, MR_JOB_TOO_LONG, "it has more than the limit of %d keys",
                                     MR_MAX_METADATA_KEYS));
    } else {
        mr_json_set(map, key.data, json_incref(value));
    }
    mr_str_free(&key);
}

/* `key` is absent for an array's item. */
static bool read_child(walk *w, const mr_avro_type *type, int depth, json_t *parent, mr_str key) {
    json_t *value = json_null();
    bool ok = read_value(w, type, depth + 1, &value);
    if (ok && w->keeps && key.data) add_entry(w, parent, key, value);
    if (ok && w->keeps && !key.data) mr_json_append(parent, json_incref(value));
    json_decref(value);
    return ok;
}

/* A negative count has the block's size after it. */
static bool read_blocks(walk *w, const mr_avro_type *type, int depth, json_t *parent) {
    for (;;) {
        int64_t count = 0;
        int64_t size = 0;
        if (!take_between(w, "a count", -(int64_t)w->values_left, (int64_t)w->values_left, &count))
            return false;
        if (count == 0) return true;
        if (count < 0 && !take_long(w, &size)) return false;
        size_t before = w->rest.size;
        for (int64_t i = imaxabs(count); i > 0; i--) {
            mr_str key = {0};
            if (type->kind == MR_AVRO_MAP && !take_sized(w, &key)) return false;
            if (!read_child(w, type->parts[0].type, depth, parent, key)) return false;
        }
        if (count < 0 && (uint64_t)size != before - w->rest.size) return corrupt(w, "a block's size", size);
    }
}

static bool read_container(walk *w, const mr_avro_type *type, int depth, json_t **out) {
    if (w->keeps) *out = mr_json_made(type->kind == MR_AVRO_ARRAY ? json_array() : json_object());
    if (type->kind != MR_AVRO_RECORD) return read_blocks(w, type, depth, *out);
    for (size_t i = 0; i < type->n_parts; i++) {
        if (!read_child(w, type->parts[i].type, depth, *out, mr_str_of(type->parts[i].name))) return false;
    }
    return true;
}

/* `*out` starts as null, and the caller releases it either way. */
static bool read_value(walk *w, const mr_avro_type *type, int depth, json_t **out) {
    if (depth > MR_MAX_NESTING) {
        return mr_fail(&w->err, MR_JOB_TOO_LONG, "it nests deeper than the limit of %d", MR_MAX_NESTING);
    }
    if (w->values_left == 0) {
        return mr_fail(&w->err, MR_JOB_TOO_LONG, "it holds far more values than bytes");
    }
    w->values_left--;
    if (w->keeps && w->n_kept++ > w->reading->max_values) {
        refuse_field(w, mr_error_set(&w->err, MR_JOB_TOO_LONG, "it holds more than the limit of %zu values",
                                     w->reading->max_values));
    }
    if (!take_branch(w, &type)) return false;
    switch (type->kind) {
    case MR_AVRO_BOOLEAN: return read_boolean(w, out);
    case MR_AVRO_INT:
    case MR_AVRO_LONG: return read_integer(w, type, out);
    case MR_AVRO_FLOAT:
    case MR_AVRO_DOUBLE: return read_real(w, type->kind == MR_AVRO_FLOAT, out);
    case MR_AVRO_BYTES:
    case MR_AVRO_STRING:
    case MR_AVRO_FIXED: return read_text(w, type, out);
    case MR_AVRO_ENUM: return read_symbol(w, type->symbols, out);
    case MR_AVRO_ARRAY:
    case MR_AVRO_MAP:
    case MR_AVRO_RECORD: return read_container(w, type, depth, out);
    default: return true;
    }
}

/* ---- The record ---- */

static bool read_field(walk *w, const mr_avro_part *field) {
    w->field = field->name;
    w->keeps = !field->is_passed_over && mr_reading_wants(w->reading, field->name);
    if (w->reading->failed) w->n_kept = 0; /* the id and the metadata are still wanted */
    json_t *value = json_null();
    bool ok = read_value(w, field->type, 0, &value);
    if (!ok) refuse_field(w, &w->err);
    if (w->keeps && json_is_integer(value) && strcmp(field->name, "id") == 0) {
        mr_json_set(w->reading->fields, "id",
                    json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value)));
    } else if (w->keeps && (w->reading->keeps_nulls || !json_is_null(value))) {
        mr_json_set(w->reading->fields, field->name, json_incref(value));
    }
    json_decref(value);
    return ok;
}

static bool read_fields(walk *w, const mr_avro_type *type) {
    if (!take_branch(w, &type)) return false;
    if (type->kind != MR_AVRO_RECORD) return mr_fail(&w->err, MR_BAD_JOB, "the record is null");
    for (size_t i = 0; i < type->n_parts; i++) {
        if (!read_field(w, &type->parts[i])) return false;
    }
    return true;
}

mr_avro_records mr_avro_records_of(mr_str bytes) {
    return (mr_avro_records){bytes, MR_MAX_FIELD_VALUES + MR_MAX_AVRO_VALUES_PER_BYTE * bytes.size};
}

bool mr_avro_read_next(mr_reading *reading, const mr_avro_schema *writer, mr_avro_records *records) {
    walk w = {.reading = reading, .rest = records->rest, .values_left = records->values_left};
    bool is_sound = read_fields(&w, writer->root);
    if (!is_sound) mr_reading_fail(reading, &w.err);
    if (!reading->is_row && !mr_metadata_from_avro(reading->fields, &w.err)) mr_reading_fail(reading, &w.err);
    *records = (mr_avro_records){w.rest, w.values_left};
    return is_sound;
}

void mr_avro_read_record(mr_reading *reading, const mr_avro_schema *writer, mr_str body) {
    mr_avro_records records = mr_avro_records_of(body);
    if (!mr_avro_read_next(reading, writer, &records) || records.rest.size == 0) return;
    mr_error err;
    mr_reading_fail(reading, mr_error_set(&err, MR_BAD_JOB, "corrupt Avro: %zu bytes follow the record",
                                          records.rest.size));
}
