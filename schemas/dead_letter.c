#include "schemas/dead_letter.h"

#include <limits.h>
#include <openssl/evp.h>

#include "base/alloc.h"
#include "schemas/fields.h"
#include "schemas/frame.h"
#include "schemas/record.h"

enum {
    /* What the key and value cost besides their bytes: base64's padding, or Avro's longer lengths. */
    SLACK_BYTES = 16,
    /* More than any valid header has, so one that is cut to this is still invalid. */
    KEPT_SCHEMA_ID_BYTES = 32,
    /* OpenSSL's base64 counts its output in an int. */
    MAX_LETTER_BYTES = INT_MAX / 2,
};

static json_t *bytes_to_json(const mr_codec *codec, mr_str bytes, size_t kept) {
    mr_str start = {bytes.data, kept};
    return !bytes.data || mr_codec_format(codec) == MR_FORMAT_AVRO ? mr_json_bytes(start)
                                                                   : mr_json_base64(start);
}

/* Replaces what follows `start` in `out`, and returns the record's size. */
static size_t write_letter(const mr_codec *codec, const mr_dead_letter *letter, size_t key_kept,
                           size_t value_kept, mr_buf *out, size_t start) {
    json_t *fields = mr_json_made(json_object());
    mr_json_set(fields, "id", mr_json_utf8(letter->id));
    mr_json_set(fields, "error", mr_record_error(letter->error));
    mr_json_set(fields, "source", mr_record_source(letter->source));
    mr_json_set(fields, "key", bytes_to_json(codec, letter->key, key_kept));
    mr_json_set(fields, "value", bytes_to_json(codec, letter->value, value_kept));
    mr_json_set(fields, "truncated",
                json_boolean(key_kept < letter->key.size || value_kept < letter->value.size));
    mr_json_set(fields, "key_bytes", json_integer((json_int_t)letter->key.size));
    mr_json_set(fields, "value_bytes", json_integer((json_int_t)letter->value.size));
    size_t id_kept = MR_MIN(letter->schema_id.size, (size_t)KEPT_SCHEMA_ID_BYTES);
    mr_json_set(fields, "schema_id", bytes_to_json(codec, letter->schema_id, id_kept));
    mr_buf_truncate(out, start);
    mr_record_write(codec, MR_RECORD_DEAD_LETTER, fields, out);
    return out->size - start;
}

void mr_dead_letter_encode(mr_codec *codec, const mr_dead_letter *letter, size_t max_bytes, mr_buf *out) {
    max_bytes = MR_MIN(max_bytes, (size_t)MAX_LETTER_BYTES);
    size_t start = out->size;
    size_t key_size = letter->key.size;
    size_t value_size = letter->value.size;
    if (key_size + value_size <= max_bytes &&
        write_letter(codec, letter, key_size, value_size, out, start) <= max_bytes) {
        return;
    }
    size_t fixed = write_letter(codec, letter, 0, 0, out, start) + SLACK_BYTES;
    size_t room = max_bytes > fixed ? max_bytes - fixed : 0;
    if (mr_codec_format(codec) == MR_FORMAT_JSON) room = room / 4 * 3;
    /* Each has a right to half of the room, and gets what the other does not need. */
    size_t key_kept = MR_MIN(key_size, room - MR_MIN(value_size, room / 2));
    write_letter(codec, letter, key_kept, MR_MIN(value_size, room - key_kept), out, start);
}

/* ---- Reading ---- */

static bool read_bytes(const json_t *fields, const char *name, bool is_base64, mr_str *out, mr_error *err) {
    if (!mr_field_text(fields, name, out, err)) return false;
    if (!is_base64 || !out->size) return true;
    mr_buf bytes = {0};
    int size = out->size > MAX_LETTER_BYTES || out->size % 4
                   ? -1
                   : EVP_DecodeBlock((unsigned char *)mr_buf_extend(&bytes, out->size),
                                     (const unsigned char *)out->data, (int)out->size);
    bool ok = size > 0 && (size_t)size == out->size / 4 * 3;
    /* OpenSSL counts the padding as zero bytes. */
    if (ok)
        mr_buf_truncate(&bytes,
                        (size_t)size - (out->data[out->size - 1] == '=') - (out->data[out->size - 2] == '='));
    mr_str_free(out);
    *out = mr_buf_take(&bytes);
    return ok || mr_fail(err, MR_BAD_INPUT, "%s is not base64", name);
}

static bool read_letter(const json_t *fields, bool is_json, mr_stored_letter *letter, mr_error *err) {
    const json_t *source = mr_field(fields, "source");
    if (!mr_field_text(fields, "id", &letter->id, err) ||
        !mr_field_text(mr_field(fields, "error"), "code", &letter->code, err) ||
        !mr_field_text(source, "topic", &letter->topic, err)) {
        return false;
    }
    if (!letter->id.data || !letter->code.data || !letter->topic.data) {
        return mr_fail(err, MR_BAD_INPUT, "it lacks an id, an error or a source, so it is some other record");
    }
    return mr_field_int32(source, "partition", &letter->partition, err) &&
           mr_field_int64(source, "offset", &letter->offset, err) &&
           mr_field_bool(fields, "truncated", &letter->truncated, err) &&
           read_bytes(fields, "key", is_json, &letter->key, err) &&
           read_bytes(fields, "value", is_json, &letter->value, err) &&
           read_bytes(fields, "schema_id", is_json, &letter->schema_id, err);
}

bool mr_dead_letter_decode(mr_codec *codec, mr_str bytes, mr_stored_letter *letter, mr_error *err) {
    *letter = (mr_stored_letter){0};
    json_t *fields = mr_record_read_output(codec, MR_RECORD_DEAD_LETTER, bytes, err);
    mr_frame frame;
    bool ok = fields && mr_frame_read(bytes, (mr_str){0}, &frame, err) &&
              read_letter(fields, frame.kind == MR_FRAME_JSON, letter, err);
    json_decref(fields);
    if (!ok) mr_stored_letter_free(letter);
    return ok || mr_record_fail_output("dead letter", err);
}

void mr_stored_letter_free(mr_stored_letter *letter) {
    mr_str *owned[] = {&letter->id,    &letter->code,      &letter->key,
                       &letter->value, &letter->schema_id, &letter->topic};
    for (size_t i = 0; i < MR_COUNT(owned); i++) mr_str_free(owned[i]);
}
