/* Records as bytes. A codec writes one format, JSON or Avro, and reads either; frame.h shows how they are
 * told apart. job.h, result.h, dead_letter.h and metric.h have the records; docs/records.md describes them.
 *
 * Every encoder appends to its buffer, adds no line end, and never waits. A decoder that needs a schema from
 * the registry may fail with MR_UNAVAILABLE, which says nothing of the record: decode it again later.
 * One thread at a time uses a codec. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"
#include "schemas/registry_options.h"

/* In the order of MR_FORMAT_NAMES, which suits a choice flag. */
typedef enum { MR_FORMAT_AVRO, MR_FORMAT_JSON } mr_format;
#define MR_FORMAT_NAMES "avro|json"

/* The Kafka header in which Confluent's serializers may name the schema of a record's value. It is true of
 * that value alone, so it is never copied to another record. */
#define MR_SCHEMA_ID_HEADER "__value_schema_id"

typedef enum {
    MR_RECORD_JOB,
    MR_RECORD_RESULT,
    MR_RECORD_DEAD_LETTER,
    MR_RECORD_METRIC,
    MR_N_RECORD_KINDS
} mr_record_kind;

typedef struct {
    mr_format format;
    mr_str job_schema; /* if present, every job from Kafka is bare Avro that was written with this text */
    mr_registry_options registry;
    /* Where each kind of record will be written, or NULL. With a registry, Avro gets its framing, and the id
     * that the schema has under the subject "<topic>-value". */
    const char *topics[MR_N_RECORD_KINDS];
    int timeout_ms; /* how long to wait for a registry that is down; 0 is for ever */
} mr_codec_options;

typedef struct mr_codec mr_codec;

/* With no registry. */
mr_codec *mr_codec_create(mr_format format, mr_error *err);
/* Blocks until it has the id of each schema that it will write. */
mr_codec *mr_codec_create_with(const mr_codec_options *options, mr_error *err);
void mr_codec_destroy(mr_codec *codec);

/* From now on decoders never wait for the registry: they fail with MR_UNAVAILABLE, and another thread calls
 * `wake` when it is worth trying again. After a NULL, it is called no more. */
void mr_codec_set_waker(mr_codec *codec, void (*wake)(void *), void *context);

/* Fails if a record from Kafka names an Avro schema that this codec cannot get. The record may well be sound:
 * another release, or one with the right registry, could read it. */
bool mr_codec_check_schema(mr_codec *codec, mr_record_kind kind, mr_str bytes, mr_error *err);

/* Where in Kafka a job was. */
typedef struct {
    const char *topic;
    int32_t partition;
    int64_t offset;
} mr_source;
