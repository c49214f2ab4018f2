/* The values of a GGUF file's keys. Opening the file has checked that each lies inside the header. */
#include <string.h>

#include "base/alloc.h"
#include "engine/model/gguf_format.h"
#include "engine/model/names.h"

static const mr_gguf_key *find(const mr_gguf *gguf, const char *key) {
    return mr_names_find(gguf->keys, gguf->n_keys, sizeof *gguf->keys, key);
}

static bool is_signed(mr_gguf_kind kind) {
    return kind == MR_GGUF_I8 || kind == MR_GGUF_I16 || kind == MR_GGUF_I32 || kind == MR_GGUF_I64;
}

static bool is_integer(mr_gguf_kind kind) {
    return is_signed(kind) || kind == MR_GGUF_U8 || kind == MR_GGUF_U16 || kind == MR_GGUF_U32 ||
           kind == MR_GGUF_U64;
}

static bool wrong_kind(const mr_gguf_key *key, const char *wanted, mr_error *err) {
    const char *held = is_integer(key->kind)         ? "integer"
                       : key->kind == MR_GGUF_STRING ? "string"
                       : key->kind == MR_GGUF_BOOL   ? "boolean"
                                                     : "float";
    return mr_fail(err, MR_BAD_INPUT, "the model's %s has type %s%s, but must be %s", key->name, held,
                   key->is_array ? " array" : "", wanted);
}

static bool integer_at(const mr_gguf *gguf, const mr_gguf_key *key, size_t index, int64_t low, int64_t high,
                       int64_t *value, mr_error *err) {
    size_t size = mr_gguf_kind_bytes(key->kind);
    uint64_t bits = 0;
    memcpy(&bits, gguf->header.data + key->at + index * size, size);
    uint64_t sign = is_signed(key->kind) ? (uint64_t)1 << (8 * size - 1) : 0;
    int64_t number = (int64_t)((bits ^ sign) - sign);
    if ((number < 0 && !sign) || number < low || number > high) {
        return mr_fail(err, MR_BAD_INPUT, "the model's %s holds a number that is out of range", key->name);
    }
    *value = number;
    return true;
}

static mr_str string_at(const mr_gguf *gguf, size_t *at) {
    uint64_t size = 0;
    memcpy(&size, gguf->header.data + *at, sizeof size);
    mr_str text = {gguf->header.data + *at + sizeof size, size};
    *at += sizeof size + size;
    return text;
}

bool mr_gguf_has(const mr_gguf *gguf, const char *key) {
    return find(gguf, key) != NULL;
}

bool mr_gguf_int(const mr_gguf *gguf, const char *key, int64_t *value, mr_error *err) {
    const mr_gguf_key *found = find(gguf, key);
    if (!found) return true;
    if (found->is_array || !is_integer(found->kind)) return wrong_kind(found, "an integer", err);
    return integer_at(gguf, found, 0, INT64_MIN, INT64_MAX, value, err);
}

bool mr_gguf_float(const mr_gguf *gguf, const char *key, double *value, mr_error *err) {
    const mr_gguf_key *found = find(gguf, key);
    if (!found) return true;
    if (found->is_array || found->kind == MR_GGUF_STRING || found->kind == MR_GGUF_BOOL) {
        return wrong_kind(found, "a number", err);
    }
    if (found->kind == MR_GGUF_F64) {
        memcpy(value, gguf->header.data + found->at, sizeof *value);
    } else if (found->kind == MR_GGUF_F32) {
        float single = 0;
        memcpy(&single, gguf->header.data + found->at, sizeof single);
        *value = single;
    } else {
        int64_t whole = 0;
        if (!integer_at(gguf, found, 0, INT64_MIN, INT64_MAX, &whole, err)) return false;
        *value = (double)whole;
    }
    return true;
}

bool mr_gguf_bool(const mr_gguf *gguf, const char *key, bool *value, mr_error *err) {
    const mr_gguf_key *found = find(gguf, key);
    if (!found) return true;
    if (found->is_array || found->kind != MR_GGUF_BOOL) return wrong_kind(found, "a boolean", err);
    *value = gguf->header.data[found->at] != 0;
    return true;
}

bool mr_gguf_string(const mr_gguf *gguf, const char *key, mr_str *value, mr_error *err) {
    const mr_gguf_key *found = find(gguf, key);
    if (!found) return true;
    if (found->is_array || found->kind != MR_GGUF_STRING) return wrong_kind(found, "a string", err);
    size_t at = found->at;
    *value = string_at(gguf, &at);
    return true;
}

bool mr_gguf_strings(const mr_gguf *gguf, const char *key, mr_str **values, size_t *count, mr_error *err) {
    const mr_gguf_key *found = find(gguf, key);
    if (!found) return true;
    if (!found->is_array || found->kind != MR_GGUF_STRING) return wrong_kind(found, "a string array", err);
    *values = mr_alloc(found->count, sizeof **values);
    *count = found->count;
    for (size_t i = 0, at = found->at; i < found->count; i++) (*values)[i] = string_at(gguf, &at);
    return true;
}

bool mr_gguf_ints(const mr_gguf *gguf, const char *key, int32_t **values, size_t *count, mr_error *err) {
    const mr_gguf_key *found = find(gguf, key);
    if (!found) return true;
    if (!found->is_array || !is_integer(found->kind)) return wrong_kind(found, "an integer array", err);
    int32_t *numbers = mr_alloc(found->count, sizeof *numbers);
    for (size_t i = 0; i < found->count; i++) {
        int64_t number = 0;
        if (!integer_at(gguf, found, i, INT32_MIN, INT32_MAX, &number, err)) {
            free(numbers);
            return false;
        }
        numbers[i] = (int32_t)number;
    }
    *values = numbers;
    *count = found->count;
    return true;
}

bool mr_gguf_floats(const mr_gguf *gguf, const char *key, float **values, size_t *count, mr_error *err) {
    const mr_gguf_key *found = find(gguf, key);
    if (!found) return true;
    if (!found->is_array || found->kind != MR_GGUF_F32) return wrong_kind(found, "a 32-bit float array", err);
    *values = mr_alloc(found->count, sizeof **values);
    *count = found->count;
    memcpy(*values, gguf->header.data + found->at, found->count * sizeof **values);
    return true;
}
