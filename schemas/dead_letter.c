#include "schemas/dead_letter.h"

#include <limits.h>
#include <openssl/evp.h>

#include "base/alloc.h"
#include "schemas/record.h"

enum {
    /* What the key and value cost besides their bytes: base64's padding, or Avro's longer lengths. */
    SLACK_BYTES = 16,
    /* OpenSSL's base64 counts its output in an int. */
    MAX_LETTER_BYTES = INT_MAX / 2,
};

static json_t *bytes_to_json(const mr_codec *codec, mr_str bytes, size_t kept) {
    if (!bytes.data || mr_codec_format(codec) == MR_FORMAT_AVRO)
        return mr_json_bytes((mr_str){bytes.data, kept});
    mr_buf text = {0};
    EVP_EncodeBlock((unsigned char *)mr_buf_extend(&text, MR_CEIL_DIV(kept, 3) * 4),
                    (const unsigned char *)bytes.data, (int)kept);
    json_t *value = mr_json_bytes(mr_buf_str(&text));
    mr_buf_free(&text);
    return value;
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
