/* Which schema reads a record, and which writes one. */
#include "schemas/codec.h"

#include <endian.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "schemas/avro_reader.h"
#include "schemas/avro_writer.h"
#include "schemas/avsc.h"
#include "schemas/frame.h"
#include "schemas/json_format.h"
#include "schemas/record.h"
#include "schemas/schema_cache.h"

static const char *const record_names[MR_N_RECORD_KINDS] = {"millrace.Job", "millrace.Result",
                                                            "millrace.DeadLetter", "millrace.Metric"};

/* How one kind of record is written. */
typedef struct {
    const char *text;
    uint64_t fingerprint;
    mr_avro_writer *writer;
    uint32_t id; /* in the registry; 0 if it has none */
} outlet;

struct mr_codec {
    mr_format format;
    mr_avro_schema *own; /* of this release and of each before it */
    size_t n_own;
    outlet outlets[MR_N_RECORD_KINDS];
    mr_avro_schema job_schema;
    mr_registry *registry;
    mr_schema_cache *cache;
};

/* MR_N_RECORD_KINDS for a record that is not one of ours. */
static mr_record_kind kind_of(const mr_avro_schema *schema) {
    int kind = 0;
    while (kind < MR_N_RECORD_KINDS && strcmp(mr_avro_schema_record(schema)->name, record_names[kind]) != 0)
        kind++;
    return (mr_record_kind)kind;
}

/* ---- Setting up ---- */

static bool load_own_schemas(mr_codec *codec, mr_error *err) {
    while (mr_avsc_texts[codec->n_own]) codec->n_own++;
    codec->own = mr_alloc(codec->n_own, sizeof *codec->own);
    for (size_t i = 0; i < codec->n_own; i++) {
        const char *text = mr_avsc_texts[i];
        if (!mr_avro_schema_parse(&codec->own[i], mr_str_of(text), err)) return false;
        mr_record_kind kind = kind_of(&codec->own[i]);
        if (kind == MR_N_RECORD_KINDS || codec->outlets[kind].text) continue;
        codec->outlets[kind] = (outlet){text, codec->own[i].fingerprint, mr_avro_writer_create(text, err), 0};
        if (!codec->outlets[kind].writer) return false;
    }
    return true;
}

static bool get_id(mr_registry *registry, outlet *out, const char *topic, int64_t deadline_ms,
                   mr_error *err) {
    char *subject = mr_sprintf("%s-value", topic);
    bool ok = false;
    while (!(ok = mr_registry_get_id(registry, subject, out->text, out->fingerprint, &out->id, err)) &&
           err->status == MR_UNAVAILABLE && mr_clock_ms() < deadline_ms) {
        mr_registry_pause(registry, err);
    }
    free(subject);
    return ok;
}

static bool open_registry(mr_codec *codec, const mr_codec_options *options, mr_error *err) {
    if (!(codec->registry = mr_registry_create(&options->registry, err))) return false;
    codec->cache = mr_schema_cache_create(codec->registry, options->timeout_ms);
    int64_t deadline_ms = options->timeout_ms ? mr_clock_ms() + options->timeout_ms : INT64_MAX;
    for (int kind = 0; options->format == MR_FORMAT_AVRO && kind < MR_N_RECORD_KINDS; kind++) {
        const char *topic = options->topics[kind];
        if (topic && !get_id(codec->registry, &codec->outlets[kind], topic, deadline_ms, err)) return false;
    }
    return true;
}

/* With a schema of something else, every job of the topic would fail. */
static bool load_job_schema(mr_codec *codec, mr_str text, mr_error *err) {
    if (!mr_avro_schema_parse(&codec->job_schema, text, err)) return mr_fail_in(err, "--job-schema");
    const mr_avro_type *record = mr_avro_schema_record(&codec->job_schema);
    for (size_t i = 0; i < record->n_parts; i++) {
        const char *name = record->parts[i].name;
        if (!strcmp(name, "prompt") || !strcmp(name, "messages") || !strcmp(name, "input")) return true;
    }
    return mr_fail(err, MR_BAD_INPUT, "--job-schema: %s has no field named prompt, messages or input",
                   record->name);
}

mr_codec *mr_codec_create_with(const mr_codec_options *options, mr_error *err) {
    mr_codec *codec = mr_alloc(1, sizeof *codec);
    codec->format = options->format;
    if (load_own_schemas(codec, err) &&
        (!options->job_schema.data || load_job_schema(codec, options->job_schema, err)) &&
        (!options->registry.urls || open_registry(codec, options, err))) {
        return codec;
    }
    mr_codec_destroy(codec);
    return NULL;
}

mr_codec *mr_codec_create(mr_format format, mr_error *err) {
    return mr_codec_create_with(&(mr_codec_options){.format = format}, err);
}

void mr_codec_destroy(mr_codec *codec) {
    if (!codec) return;
    mr_schema_cache_destroy(codec->cache);
    mr_registry_destroy(codec->registry);
    mr_avro_schema_free(&codec->job_schema);
    for (int kind = 0; kind < MR_N_RECORD_KINDS; kind++) mr_avro_writer_destroy(codec->outlets[kind].writer);
    for (size_t i = 0; i < codec->n_own; i++) mr_avro_schema_free(&codec->own[i]);
    free(codec->own);
    free(codec);
}

void mr_codec_set_waker(mr_codec *codec, void (*wake)(void *), void *context) {
    if (codec->cache) mr_schema_cache_set_waker(codec->cache, wake, context);
}

mr_format mr_codec_format(const mr_codec *codec) {
    return codec->format;
}

const char *mr_codec_schema(const mr_codec *codec, mr_record_kind kind) {
    return codec->outlets[kind].text;
}

/* ---- Reading ---- */

static mr_avro_schema *find_own(mr_codec *codec, mr_record_kind kind, uint64_t fingerprint, mr_error *err) {
    for (size_t i = 0; i < codec->n_own; i++) {
        if (codec->own[i].fingerprint == fingerprint) return &codec->own[i];
    }
    /* Fingerprints are shown in the order of their bytes, as a dump of the record has them. */
    mr_error_set(err, MR_BAD_JOB,
                 "the record's Avro schema has the unknown fingerprint %016" PRIx64 ", and this release's "
                 "%s has %016" PRIx64
                 ": write with that schema or through a schema registry, or upgrade millrace",
                 be64toh(htole64(fingerprint)), record_names[kind],
                 be64toh(htole64(codec->outlets[kind].fingerprint)));
    return NULL;
}

static mr_avro_schema *find_writer(mr_codec *codec, mr_record_kind kind, const mr_frame *frame,
                                   bool is_from_kafka, mr_error *err) {
    if (frame->kind == MR_FRAME_FINGERPRINT) return find_own(codec, kind, frame->fingerprint, err);
    if (codec->cache && is_from_kafka) return mr_schema_cache_get(codec->cache, &frame->key, err);
    mr_error_set(
        err, MR_BAD_JOB,
        "the record names the schema %s of a schema registry: give --schema-registry, or --job-schema "
        "if it is bare Avro",
        strchr(frame->key.path, '/') + 1);
    return NULL;
}

bool mr_codec_check_schema(mr_codec *codec, mr_record_kind kind, mr_str bytes, mr_error *err) {
    mr_frame frame;
    bool names_one =
        bytes.data && mr_frame_read(bytes, (mr_str){0}, &frame, err) && frame.kind != MR_FRAME_JSON;
    return !names_one || find_writer(codec, kind, &frame, true, err);
}

/* Avro's rule is that a reader passes over the fields that it does not know. We say so, once for a schema. */
static void fit(mr_avro_schema *writer, bool (*is_foreign)(const char *)) {
    const mr_avro_type *record = mr_avro_schema_record(writer);
    mr_buf names = {0};
    for (size_t i = 0; i < record->n_parts; i++) {
        mr_avro_part *field = &record->parts[i];
        field->is_passed_over = !field->must_be_understood && is_foreign(field->name);
        if (field->is_passed_over) mr_buf_printf(&names, "%s%s", names.size ? ", " : "", field->name);
    }
    if (names.size) {
        mr_log(
            MR_LOG_WARNING,
            "passing over these fields of the Avro schema %s: %.500s; to get data back in results, put it in "
            "metadata",
            record->name, names.data);
    }
    mr_buf_free(&names);
    writer->is_fitted = true;
}

static bool read_avro(mr_avro_schema *writer, mr_record_kind kind, mr_str body, mr_reading *reading,
                      mr_error *err) {
    if (kind_of(writer) != kind && kind_of(writer) != MR_N_RECORD_KINDS) {
        return mr_fail(err, MR_BAD_JOB, "the record is a %s, not a %s: check which topic it was sent to",
                       strchr(record_names[kind_of(writer)], '.') + 1, strchr(record_names[kind], '.') + 1);
    }
    if (reading->is_foreign && !writer->is_fitted) fit(writer, reading->is_foreign);
    mr_avro_read_record(reading, writer, body);
    return true;
}

static bool read_framed(mr_codec *codec, mr_record_kind kind, const mr_encoded *record, mr_reading *reading,
                        mr_error *err) {
    if (!record->value.data) return mr_fail(err, MR_BAD_JOB, "the record has no value: it is a tombstone");
    if (kind == MR_RECORD_JOB && record->is_from_kafka && codec->job_schema.root) {
        return read_avro(&codec->job_schema, kind, record->value, reading, err);
    }
    mr_frame frame;
    if (!mr_frame_read(record->value, record->schema_id, &frame, err)) return false;
    if (frame.kind != MR_FRAME_JSON) {
        mr_avro_schema *writer = find_writer(codec, kind, &frame, record->is_from_kafka, err);
        if (!writer) return false;
        if (writer->root) return read_avro(writer, kind, frame.body, reading, err);
    }
    mr_json_read_record(reading, frame.body);
    return true;
}

bool mr_record_read(mr_codec *codec, mr_record_kind kind, const mr_encoded *record, mr_reading *reading) {
    mr_error err;
    if (read_framed(codec, kind, record, reading, &err)) return !reading->failed;
    if (err.status == MR_UNAVAILABLE)
        reading->failed = false; /* even a bad job waits, so that its id is known */
    mr_reading_fail(reading, &err);
    return false;
}

/* ---- Writing ---- */

void mr_record_write(const mr_codec *codec, mr_record_kind kind, json_t *fields, mr_buf *out) {
    const outlet *way = &codec->outlets[kind];
    if (codec->format == MR_FORMAT_JSON) {
        mr_json_write_record(out, fields);
    } else {
        if (way->id) {
            mr_frame_add_id(out, way->id);
        } else {
            mr_frame_add_fingerprint(out, way->fingerprint);
        }
        mr_avro_write_record(way->writer, fields, out);
    }
    json_decref(fields);
}
