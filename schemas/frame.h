/* What comes before a record's body, and says how to read it:
 *
 *     { ...                          JSON
 *     C3 01 | fingerprint | body     Avro's single-object encoding; 8 bytes, little-endian
 *     00 | id | body                 the registry's framing; 4 bytes, big-endian
 *     body                           with 00 | id, or 01 | a GUID of 16 bytes, in a Kafka header */
#pragma once

#include "schemas/registry.h"

typedef struct {
    enum { MR_FRAME_JSON, MR_FRAME_FINGERPRINT, MR_FRAME_REGISTRY } kind;
    uint64_t fingerprint;
    mr_schema_key key;
    mr_str body;
} mr_frame;

/* `schema_id` is the header's value, which wins, or absent. Fails with MR_BAD_JOB, and says what the bytes
 * are instead. */
bool mr_frame_read(mr_str bytes, mr_str schema_id, mr_frame *frame, mr_error *err);

void mr_frame_add_fingerprint(mr_buf *out, uint64_t fingerprint);
void mr_frame_add_id(mr_buf *out, uint32_t id);
