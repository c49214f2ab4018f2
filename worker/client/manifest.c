#include "worker/client/manifest.h"

#include "base/alloc.h"
#include "worker/batches/record.h"

void mr_manifest_free(mr_manifest *manifest) {
    free(manifest->submission);
    free(manifest->result_offsets);
    *manifest = (mr_manifest){0};
}

void mr_manifest_encode(const mr_manifest *manifest, const char *batch, mr_buf *out) {
    mr_batch_record_write(
        json_pack("{ss ss sI sI sb so so so}", "batch", batch, "submission", manifest->submission,
                  "submitted_at_ms", (json_int_t)manifest->submitted_at_ms, "jobs",
                  (json_int_t)manifest->jobs, "sealed", manifest->sealed, "input_hash",
                  mr_batch_hash_to_json(manifest->input_hash), "source",
                  mr_batch_hash_to_json(manifest->source), "result_offsets",
                  mr_batch_offsets_to_json(manifest->result_offsets, manifest->n_result_offsets)),
        out);
}

static bool read_fields(json_t *record, mr_manifest *manifest) {
    const char *submission = NULL;
    json_int_t submitted_at_ms = 0, jobs = 0;
    int sealed = 0;
    if (json_unpack(record, "{ss sI sI sb}", "submission", &submission, "submitted_at_ms", &submitted_at_ms,
                    "jobs", &jobs, "sealed", &sealed) != 0) {
        return false;
    }
    *manifest = (mr_manifest){.submission = mr_strdup(submission),
                              .submitted_at_ms = submitted_at_ms,
                              .jobs = jobs,
                              .sealed = sealed != 0};
    return submitted_at_ms >= 0 && jobs >= 0 && jobs <= MR_MAX_BATCH_JOBS &&
           mr_batch_hash_from_json(json_object_get(record, "input_hash"), &manifest->input_hash) &&
           mr_batch_hash_from_json(json_object_get(record, "source"), &manifest->source) &&
           mr_batch_offsets_from_json(json_object_get(record, "result_offsets"), &manifest->result_offsets,
                                      &manifest->n_result_offsets);
}

bool mr_manifest_decode(mr_str value, mr_manifest *manifest, mr_error *err) {
    mr_manifest_free(manifest);
    if (!value.data) return true;
    json_t *record = mr_batch_record_read(value, err);
    bool ok = record && (read_fields(record, manifest) || mr_batch_record_damaged(err));
    json_decref(record);
    if (!ok) mr_manifest_free(manifest);
    return ok;
}
