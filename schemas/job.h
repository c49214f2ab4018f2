/* The job record: job.avsc. */
#pragma once

#include "engine/request.h"
#include "schemas/codec.h"

/* Owns its memory. */
typedef struct {
    mr_request request;
    mr_str id;       /* a copy of request.id that outlives the request's submission; absent if none */
    mr_str metadata; /* a JSON object on one line, with the user's own key order and numbers; or absent */
    mr_str model;    /* the one that must answer it; absent if any may */
    int64_t deadline_unix_ms; /* 0 if it has none */
} mr_job;

/* Reads either format, and applies mr_request_check. Absent `bytes` are a tombstone, which is a bad job.
 * Fails with MR_BAD_JOB or MR_JOB_TOO_LONG, and `job` then holds the id and the metadata if they could
 * be read. It overwrites `job`, which the caller frees either way. */
bool mr_job_decode(mr_codec *codec, mr_str bytes, mr_job *job, mr_error *err);

/* The same for a record from Kafka, which may be bare Avro or name a schema of the registry. `schema_id` is
 * the value of its MR_SCHEMA_ID_HEADER, or absent. MR_UNAVAILABLE is no fault of the job's: see codec.h. */
bool mr_job_decode_record(mr_codec *codec, mr_str value, mr_str schema_id, mr_job *job, mr_error *err);

/* Writes all but job->id, so that decoding gives it back identically. Fails, adding
 * nothing, if the request is invalid or the record would be past MR_MAX_JOB_BYTES. */
bool mr_job_encode(mr_codec *codec, const mr_job *job, mr_buf *out, mr_error *err);

void mr_job_free(mr_job *job);

/* Whether these bytes, such as a Kafka key, can name a job: UTF-8, and within MR_MAX_ID_BYTES. */
bool mr_job_id_is_valid(mr_str id);
