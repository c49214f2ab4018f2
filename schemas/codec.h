/* Records as bytes. A codec writes one format, and reads either:
 *
 *     JSON    { ... }                          one object, on one line
 *     Avro    C3 01 | fingerprint | body       single-object encoding
 *
 * job.h, result.h, dead_letter.h and metric.h have the records; docs/records.md describes them.
 * Every encoder appends to its buffer, and adds no line end. One thread at a time uses a codec. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

/* In the order of MR_FORMAT_NAMES, which suits a choice flag. */
typedef enum { MR_FORMAT_AVRO, MR_FORMAT_JSON } mr_format;
#define MR_FORMAT_NAMES "avro|json"

typedef struct mr_codec mr_codec;

mr_codec *mr_codec_create(mr_format format, mr_error *err);
void mr_codec_destroy(mr_codec *codec);

/* Where in Kafka a job was. */
typedef struct {
    const char *topic;
    int32_t partition;
    int64_t offset;
} mr_source;
