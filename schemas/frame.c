#include "schemas/frame.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"
#include "schemas/codec.h"

#define FINGERPRINT_MARK MR_STR("\xC3\x01")
#define ID_MARK MR_STR("\0")
#define GUID_MARK MR_STR("\1")

enum { GUID_BYTES = 16 };

static bool starts_with(mr_str bytes, mr_str prefix) {
    return bytes.size >= prefix.size && memcmp(bytes.data, prefix.data, prefix.size) == 0;
}

static bool take_prefix(mr_str *bytes, mr_str prefix) {
    if (!starts_with(*bytes, prefix)) return false;
    *bytes = (mr_str){bytes->data + prefix.size, bytes->size - prefix.size};
    return true;
}

static bool take(mr_str *bytes, void *out, size_t size) {
    if (bytes->size < size) return false;
    memcpy(out, bytes->data, size);
    *bytes = (mr_str){bytes->data + size, bytes->size - size};
    return true;
}

/* A registry counts its ids from 1, in a signed int. It is not asked for any other. */
static bool take_id(mr_str *bytes, mr_schema_key *key) {
    uint32_t id = 0;
    if (!take_prefix(bytes, ID_MARK) || !take(bytes, &id, sizeof id)) return false;
    id = be32toh(id);
    (void)snprintf(key->path, sizeof key->path, "ids/%" PRIu32, id);
    return id > 0 && id <= INT32_MAX;
}

static bool take_guid(mr_str *bytes, mr_schema_key *key) {
    unsigned char guid[GUID_BYTES];
    if (!take_prefix(bytes, GUID_MARK) || !take(bytes, guid, sizeof guid)) return false;
    char *at = stpcpy(key->path, "guids/");
    for (int i = 0; i < GUID_BYTES; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10) *at++ = '-';
        at += snprintf(at, sizeof "ff", "%02x", guid[i]);
    }
    return true;
}

static bool read_header(mr_str value, mr_schema_key *key, mr_error *err) {
    bool ok = starts_with(value, GUID_MARK) ? take_guid(&value, key) : take_id(&value, key);
    return (ok && !value.size) || mr_fail(err, MR_BAD_JOB,
                                          "the header " MR_SCHEMA_ID_HEADER
                                          " is neither 00 and an id of 4 bytes, nor 01 and a GUID of 16");
}

static bool is_utf16(mr_str bytes) {
    return starts_with(bytes, MR_STR("\xFF\xFE")) || starts_with(bytes, MR_STR("\xFE\xFF")) ||
           starts_with(bytes, MR_STR("{\0")) || starts_with(bytes, MR_STR("\0{\0"));
}

static bool check_is_json(mr_str bytes, mr_error *err) {
    mr_str rest = bytes;
    while (take_prefix(&rest, MR_STR(" ")) || take_prefix(&rest, MR_STR("\t")) ||
           take_prefix(&rest, MR_STR("\r")) || take_prefix(&rest, MR_STR("\n"))) {
    }
    if (rest.size == 0) return mr_fail(err, MR_BAD_JOB, "the record is empty");
    if (rest.data[0] == '{') return true;
    return mr_fail(err, MR_BAD_JOB,
                   "the record %s: send one JSON object, or Avro in single-object encoding or a schema "
                   "registry's framing; for bare Avro, give workers --job-schema",
                   starts_with(bytes, MR_STR("Obj\x01")) ? "is an Avro container file"
                                                         : "is neither a JSON object nor marked as Avro");
}

bool mr_frame_read(mr_str bytes, mr_str schema_id, mr_frame *frame, mr_error *err) {
    *frame = (mr_frame){.kind = MR_FRAME_REGISTRY, .body = bytes};
    if (schema_id.data) return read_header(schema_id, &frame->key, err);
    if (is_utf16(bytes)) return mr_fail(err, MR_BAD_JOB, "the record is UTF-16: convert it to UTF-8");
    if (take_id(&frame->body, &frame->key)) return true;
    frame->body = bytes;
    if (take_prefix(&frame->body, FINGERPRINT_MARK)) {
        frame->kind = MR_FRAME_FINGERPRINT;
        bool ok = take(&frame->body, &frame->fingerprint, sizeof frame->fingerprint);
        frame->fingerprint = le64toh(frame->fingerprint);
        return ok || mr_fail(err, MR_BAD_JOB, "cut-off Avro: it ends inside its schema's fingerprint");
    }
    *frame = (mr_frame){.kind = MR_FRAME_JSON, .body = mr_utf8_skip_bom(bytes)};
    return check_is_json(frame->body, err);
}

void mr_frame_add_fingerprint(mr_buf *out, uint64_t fingerprint) {
    mr_buf_add_str(out, FINGERPRINT_MARK);
    mr_buf_add(out, &(uint64_t){htole64(fingerprint)}, sizeof fingerprint);
}

void mr_frame_add_id(mr_buf *out, uint32_t id) {
    mr_buf_add_str(out, ID_MARK);
    mr_buf_add(out, &(uint32_t){htobe32(id)}, sizeof id);
}
