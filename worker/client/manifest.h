/* What the batches topic says of a batch. Under the key "batch/<name>" the latest record holds:
 *
 *     {"version": 1, "batch": "reviews", "submission": "submit-3fa9c1d07b52", "submitted_at_ms":
 * 1767225600000, "jobs": 5000, "sealed": true, "result_offsets": [120, 97]}
 *
 * It is written in the same transaction as each chunk of jobs, so `jobs` is always exactly the rows that are
 * committed. Other keys, and other fields, are passed over. */
#pragma once

#include "base/buf.h"
#include "worker/cluster.h"

/* Starts as {0}, which is a batch that does not exist. */
typedef struct {
    char *submission; /* tells one run of `submit` from another under the same name */
    int64_t submitted_at_ms;
    int64_t jobs;
    bool sealed;             /* no more jobs will come */
    int64_t *result_offsets; /* by partition: none of the batch's results lies below */
    size_t n_result_offsets;
} mr_manifest;

void mr_manifest_free(mr_manifest *manifest);

/* Release with free(). */
char *mr_manifest_key(const char *batch);
void mr_manifest_encode(const mr_manifest *manifest, const char *batch, mr_buf *out);
/* Replaces what `manifest` held. A tombstone leaves it as {0}. */
bool mr_manifest_decode(mr_str value, mr_manifest *manifest, mr_error *err);

/* Reads the batches topic to its end. The reader that it returns can go on following the batch. */
mr_reader *mr_manifest_load(mr_cluster *cluster, const char *batch, mr_manifest *manifest, mr_error *err);

/* Brings `manifest` up to date with the records that have arrived, or do within `timeout_ms`. */
bool mr_manifest_follow(mr_reader *reader, const char *batch, int timeout_ms, mr_manifest *manifest,
                        mr_error *err);
