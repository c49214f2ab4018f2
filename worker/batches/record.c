#include "worker/batches/record.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "schemas/json.h"

#define VERSION 1
#define HASH_DIGITS 16

bool mr_batch_key_take(mr_str *key, const char *prefix) {
    size_t size = strlen(prefix);
    if (!key->data || key->size < size || memcmp(key->data, prefix, size) != 0) return false;
    *key = (mr_str){key->data + size, key->size - size};
    return true;
}

void mr_batch_record_write(json_t *fields, mr_buf *out) {
    json_t *record = mr_json_made(json_pack("{si}", "version", VERSION));
    if (json_object_update_new(record, mr_json_made(fields)) != 0) mr_out_of_memory();
    mr_json_print(out, record);
    json_decref(record);
}

bool mr_batch_record_damaged(mr_error *err) {
    return mr_fail(err, MR_BAD_INPUT, "the record is damaged: write a tombstone under its key");
}

json_t *mr_batch_record_read(mr_str value, mr_error *err) {
    json_t *record =
        value.size <= MR_MAX_BATCH_RECORD_BYTES ? json_loadb(value.data, value.size, 0, NULL) : NULL;
    json_int_t version = json_integer_value(json_object_get(record, "version"));
    if (version == VERSION) return record;
    json_decref(record);
    if (version > VERSION) {
        mr_error_set(err, MR_BAD_INPUT, "the record has version %lld, and this release reads %d: upgrade it",
                     version, VERSION);
    } else {
        mr_batch_record_damaged(err);
    }
    return NULL;
}

json_t *mr_batch_hash_to_json(uint64_t hash) {
    return mr_json_made(json_sprintf("%016" PRIx64, hash));
}

bool mr_batch_hash_from_json(const json_t *value, uint64_t *hash) {
    mr_str text = mr_json_str(value);
    if (text.size != HASH_DIGITS || strspn(text.data, "0123456789abcdef") != HASH_DIGITS) return false;
    *hash = strtoull(text.data, NULL, 16);
    return true;
}

json_t *mr_batch_offsets_to_json(const int64_t *offsets, size_t count) {
    json_t *list = mr_json_made(json_array());
    for (size_t i = 0; i < count; i++) mr_json_append(list, json_integer(offsets[i]));
    return list;
}

bool mr_batch_offsets_from_json(const json_t *value, int64_t **offsets, size_t *count) {
    *count = json_array_size(value);
    *offsets = mr_alloc(*count, sizeof **offsets);
    bool ok = json_is_array(value);
    for (size_t i = 0; ok && i < *count; i++) {
        const json_t *offset = json_array_get(value, i);
        (*offsets)[i] = json_integer_value(offset);
        ok = json_is_integer(offset) && (*offsets)[i] >= 0;
    }
    return ok;
}
