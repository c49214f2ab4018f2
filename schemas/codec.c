/* Framing: which format a record is in, and for Avro, which schema wrote it. */
#include "schemas/codec.h"

#include <endian.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "schemas/avro_format.h"
#include "schemas/avsc.h"
#include "schemas/json_format.h"
#include "schemas/record.h"

#define SINGLE_OBJECT_MARK MR_STR("\xC3\x01")

static const char *const record_names[] = {"Job", "Result", "DeadLetter", "Metric"};

struct mr_codec {
    mr_format format;
    mr_avro_schema *schemas; /* all that can be read */
    size_t n_schemas;
    const mr_avro_schema *current[MR_COUNT(record_names)]; /* those that are written, by kind */
};

static bool is_kind(const mr_avro_schema *schema, size_t kind) {
    return strcmp(avro_schema_name(schema->schema), record_names[kind]) == 0;
}

mr_codec *mr_codec_create(mr_format format, mr_error *err) {
    mr_codec *codec = mr_alloc(1, sizeof *codec);
    codec->format = format;
    while (mr_avsc_texts[codec->n_schemas]) codec->n_schemas++;
    codec->schemas = mr_alloc(codec->n_schemas, sizeof *codec->schemas);
    for (size_t i = 0; i < codec->n_schemas; i++) {
        mr_avro_schema *schema = &codec->schemas[i];
        if (!mr_avro_schema_parse(mr_str_of(mr_avsc_texts[i]), schema, err)) {
            mr_codec_destroy(codec);
            return NULL;
        }
        for (size_t kind = 0; kind < MR_COUNT(record_names); kind++) {
            if (!codec->current[kind] && is_kind(schema, kind)) codec->current[kind] = schema;
        }
    }
    return codec;
}

void mr_codec_destroy(mr_codec *codec) {
    if (!codec) return;
    for (size_t i = 0; i < codec->n_schemas; i++) mr_avro_schema_free(&codec->schemas[i]);
    free(codec->schemas);
    free(codec);
}

mr_format mr_codec_format(const mr_codec *codec) {
    return codec->format;
}

static bool starts_with(mr_str bytes, mr_str prefix) {
    return bytes.size >= prefix.size && memcmp(bytes.data, prefix.data, prefix.size) == 0;
}

static bool take_prefix(mr_str *bytes, mr_str prefix) {
    if (!starts_with(*bytes, prefix)) return false;
    *bytes = (mr_str){bytes->data + prefix.size, bytes->size - prefix.size};
    return true;
}

static bool take_writer_schema(const mr_codec *codec, mr_record_kind kind, mr_str *bytes,
                               const mr_avro_schema **writer, mr_error *err) {
    uint64_t stored = 0;
    if (bytes->size < sizeof stored) {
        return mr_fail(err, MR_BAD_JOB, "cut-off Avro: it ends inside its schema's fingerprint");
    }
    memcpy(&stored, bytes->data, sizeof stored);
    *bytes = (mr_str){bytes->data + sizeof stored, bytes->size - sizeof stored};
    for (size_t i = 0; i < codec->n_schemas; i++) {
        *writer = &codec->schemas[i];
        if ((*writer)->fingerprint != le64toh(stored)) continue;
        return is_kind(*writer, kind) ||
               mr_fail(err, MR_BAD_JOB, "the record is a %s, not a %s: check which topic it was sent to",
                       avro_schema_name((*writer)->schema), record_names[kind]);
    }
    /* Fingerprints are shown in the order of their bytes, as a dump of the record has them. */
    return mr_fail(err, MR_BAD_JOB,
                   "the record's Avro schema has the unknown fingerprint %016" PRIx64 ", and this release's "
                   "%s has %016" PRIx64 ": write with that schema, or upgrade millrace",
                   be64toh(stored), record_names[kind], be64toh(htole64(codec->current[kind]->fingerprint)));
}

/* Says what a record is when it is in neither format. */
static bool check_is_json(mr_str bytes, mr_error *err) {
    if (!bytes.data) return mr_fail(err, MR_BAD_JOB, "the record has no value: it is a tombstone");
    mr_str rest = bytes;
    while (take_prefix(&rest, MR_STR(" ")) || take_prefix(&rest, MR_STR("\t")) ||
           take_prefix(&rest, MR_STR("\r")) || take_prefix(&rest, MR_STR("\n"))) {
    }
    if (rest.size == 0) return mr_fail(err, MR_BAD_JOB, "the record is empty");
    if (starts_with(bytes, MR_STR("\xFF\xFE")) || starts_with(bytes, MR_STR("\xFE\xFF")) ||
        starts_with(bytes, MR_STR("{\0")) || starts_with(bytes, MR_STR("\0{\0"))) {
        return mr_fail(err, MR_BAD_JOB, "the record is UTF-16: convert it to UTF-8");
    }
    if (rest.data[0] == '{') return true;
    const char *what = "is neither a JSON object nor marked as Avro";
    if (bytes.data[0] == '\0') what = "starts with a zero byte, like a schema registry's framing";
    if (starts_with(bytes, MR_STR("Obj\x01"))) what = "is an Avro container file";
    return mr_fail(err, MR_BAD_JOB,
                   "the record %s: send one JSON object, or Avro in single-object encoding (C3 01, the "
                   "schema's fingerprint, the body)",
                   what);
}

bool mr_record_read(const mr_codec *codec, mr_record_kind kind, mr_str bytes, mr_reading *reading) {
    mr_error err;
    bool framed = false;
    if (take_prefix(&bytes, SINGLE_OBJECT_MARK)) {
        const mr_avro_schema *writer = NULL;
        framed = take_writer_schema(codec, kind, &bytes, &writer, &err);
        if (framed) mr_avro_read_record(reading, writer, bytes);
    } else {
        bytes = mr_utf8_skip_bom(bytes);
        framed = check_is_json(bytes, &err);
        if (framed) mr_json_read_record(reading, bytes);
    }
    if (!framed) mr_reading_fail(reading, &err);
    return !reading->failed;
}

void mr_record_write(const mr_codec *codec, mr_record_kind kind, json_t *fields, mr_buf *out) {
    if (codec->format == MR_FORMAT_JSON) {
        mr_json_write_record(out, fields);
    } else {
        uint64_t stored = htole64(codec->current[kind]->fingerprint);
        mr_buf_add_str(out, SINGLE_OBJECT_MARK);
        mr_buf_add(out, &stored, sizeof stored);
        mr_avro_write_record(out, codec->current[kind], fields);
    }
    json_decref(fields);
}
