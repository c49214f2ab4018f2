#include "schemas/avro_guard.h"

#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"
#include "schemas/json.h"

typedef struct {
    mr_str rest;
    size_t n_items, max_items;
    size_t n_bytes; /* of the whole input */
    mr_error *err;
} walk;

static bool check_value(walk *w, avro_schema_t schema, int depth);

static bool corrupt(walk *w, const char *what, int64_t value) {
    return mr_fail(w->err, MR_BAD_JOB, "corrupt Avro: %s is %" PRId64, what, value);
}

static bool take(walk *w, int64_t size, mr_str *taken) {
    if (size < 0) return corrupt(w, "a length", size);
    if ((uint64_t)size > w->rest.size) {
        return mr_fail(w->err, MR_BAD_JOB, "corrupt or cut-off Avro: it needs %" PRId64 " bytes, and has %zu",
                       size, w->rest.size);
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
            return mr_fail(w->err, MR_BAD_JOB, "corrupt Avro: a number does not fit 64 bits");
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

/* `seen` is an object, used as a set. */
static bool check_key(walk *w, json_t *seen) {
    mr_str bytes = {0};
    if (!take_sized(w, &bytes)) return false;
    if (json_object_size(seen) == MR_MAX_METADATA_KEYS) {
        return mr_fail(w->err, MR_JOB_TOO_LONG, "it has more than the limit of %d keys",
                       MR_MAX_METADATA_KEYS);
    }
    if (!mr_utf8_is_valid(bytes) || memchr(bytes.data, '\0', bytes.size)) {
        return mr_fail(w->err, MR_BAD_JOB, "a key is not UTF-8, or has a NUL in it");
    }
    mr_str key = mr_str_copy(bytes);
    bool ok = !json_object_get(seen, key.data) ||
              mr_fail(w->err, MR_BAD_JOB, "duplicate key \"%.64s\": give each key once", key.data);
    mr_json_set(seen, key.data, json_null());
    mr_str_free(&key);
    return ok;
}

/* An item may take no bytes, as a null does. Allowing one item a byte keeps the work linear even so. */
static bool count_items(walk *w, int64_t count) {
    if ((uint64_t)count > w->n_bytes - w->n_items) return corrupt(w, "a count", count);
    w->n_items += (size_t)count;
    return w->n_items <= w->max_items ||
           mr_fail(w->err, MR_JOB_TOO_LONG, "it holds more than the limit of %zu values", w->max_items);
}

/* The blocks of an array, or of a map if there are `keys`. A negative count has the block's size after it. */
static bool check_blocks(walk *w, avro_schema_t items, json_t *keys, int depth) {
    for (;;) {
        int64_t count = 0;
        int64_t size = 0;
        if (!take_between(w, "a count", -INT64_MAX, INT64_MAX, &count)) return false;
        if (count == 0) return true;
        if ((count < 0 && !take_long(w, &size)) || !count_items(w, imaxabs(count))) return false;
        size_t before = w->rest.size;
        for (int64_t i = imaxabs(count); i > 0; i--) {
            if ((keys && !check_key(w, keys)) || !check_value(w, items, depth)) return false;
        }
        if (count < 0 && (uint64_t)size != before - w->rest.size) return corrupt(w, "a block's size", size);
    }
}

static bool check_map(walk *w, avro_schema_t schema, int depth) {
    json_t *keys = mr_json_made(json_object());
    bool ok = check_blocks(w, avro_schema_map_values(schema), keys, depth);
    json_decref(keys);
    return ok;
}

static bool check_record(walk *w, avro_schema_t schema, int depth) {
    for (int i = 0; i < (int)avro_schema_record_size(schema); i++) {
        if (!check_value(w, avro_schema_record_field_get_by_index(schema, i), depth)) return false;
    }
    return true;
}

static bool check_value(walk *w, avro_schema_t schema, int depth) {
    if (depth > MR_MAX_NESTING) {
        return mr_fail(w->err, MR_JOB_TOO_LONG, "it nests deeper than the limit of %d", MR_MAX_NESTING);
    }
    int64_t n = 0;
    mr_str bytes = {0};
    switch (avro_typeof(schema)) {
    case AVRO_NULL: return true;
    case AVRO_BOOLEAN:
        if (!take(w, 1, &bytes)) return false;
        n = (unsigned char)bytes.data[0];
        return n <= 1 || corrupt(w, "a boolean", n);
    case AVRO_INT32: return take_between(w, "a 32-bit int", INT32_MIN, INT32_MAX, &n);
    case AVRO_INT64: return take_long(w, &n);
    case AVRO_FLOAT: return take(w, sizeof(float), &bytes);
    case AVRO_DOUBLE: return take(w, sizeof(double), &bytes);
    case AVRO_FIXED: return take(w, avro_schema_fixed_size(schema), &bytes);
    case AVRO_STRING:
    case AVRO_BYTES: return take_sized(w, &bytes);
    case AVRO_ENUM:
        return take_between(w, "an enum's index", 0, avro_schema_enum_number_of_symbols(schema) - 1, &n);
    case AVRO_UNION:
        return take_between(w, "a union's index", 0, (int64_t)avro_schema_union_size(schema) - 1, &n) &&
               check_value(w, avro_schema_union_branch(schema, (int)n), depth);
    case AVRO_LINK: return check_value(w, avro_schema_link_target(schema), depth);
    case AVRO_ARRAY: return check_blocks(w, avro_schema_array_items(schema), NULL, depth + 1);
    case AVRO_MAP: return check_map(w, schema, depth + 1);
    case AVRO_RECORD: return check_record(w, schema, depth + 1);
    default: return corrupt(w, "the type in its schema", avro_typeof(schema));
    }
}

bool mr_avro_guard(avro_schema_t schema, mr_str bytes, size_t max_items, size_t *size, mr_error *err) {
    walk w = {.rest = bytes, .max_items = max_items, .n_bytes = bytes.size, .err = err};
    if (!check_value(&w, schema, 0)) return false;
    *size = bytes.size - w.rest.size;
    return true;
}
