/* What `submit` says of a batch, under the key "batch/<name>". It is written in the same transaction as each
 * chunk of jobs, so `jobs` is always exactly the rows that are committed. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

#define MR_MANIFEST_PREFIX "batch/"

/* Starts as {0}, which is a batch that does not exist. */
typedef struct {
    char *submission; /* the run of `submit` that wrote it last */
    int64_t submitted_at_ms;
    int64_t jobs;
    bool sealed;             /* no more jobs will come */
    uint64_t input_hash;     /* of the first `jobs` jobs: mr_feed_mark has it */
    uint64_t source;         /* mr_job_file_identity */
    int64_t *result_offsets; /* by partition: none of the batch's results lies below */
    size_t n_result_offsets;
} mr_manifest;

void mr_manifest_free(mr_manifest *manifest);

void mr_manifest_encode(const mr_manifest *manifest, const char *batch, mr_buf *out);
/* Replaces what `manifest` held. A tombstone leaves it as {0}. */
bool mr_manifest_decode(mr_str value, mr_manifest *manifest, mr_error *err);
