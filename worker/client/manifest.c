#include "worker/client/manifest.h"

#include <jansson.h>

#include "base/alloc.h"

#define VERSION 1
#define POLL_MS 100

void mr_manifest_free(mr_manifest *manifest) {
    free(manifest->submission);
    free(manifest->result_offsets);
    *manifest = (mr_manifest){0};
}

char *mr_manifest_key(const char *batch) {
    return mr_sprintf("batch/%s", batch);
}

static int add_json(const char *text, size_t size, void *out) {
    mr_buf_add(out, text, size);
    return 0;
}

void mr_manifest_encode(const mr_manifest *manifest, const char *batch, mr_buf *out) {
    json_t *offsets = json_array();
    for (size_t i = 0; i < manifest->n_result_offsets; i++) {
        json_array_append_new(offsets, json_integer(manifest->result_offsets[i]));
    }
    json_t *record =
        json_pack("{si ss ss sI sI sb so}", "version", VERSION, "batch", batch, "submission",
                  manifest->submission, "submitted_at_ms", (json_int_t)manifest->submitted_at_ms, "jobs",
                  (json_int_t)manifest->jobs, "sealed", manifest->sealed, "result_offsets", offsets);
    if (!record) mr_out_of_memory();
    json_dump_callback(record, add_json, out, JSON_COMPACT);
    json_decref(record);
}

static bool read_fields(json_t *record, mr_manifest *manifest) {
    const char *submission = NULL;
    json_int_t submitted_at_ms = 0, jobs = 0;
    int sealed = 0;
    json_t *offsets = NULL;
    if (json_unpack(record, "{ss sI sI sb so}", "submission", &submission, "submitted_at_ms",
                    &submitted_at_ms, "jobs", &jobs, "sealed", &sealed, "result_offsets", &offsets) != 0) {
        return false;
    }
    size_t count = json_array_size(offsets);
    *manifest = (mr_manifest){
        mr_strdup(submission), submitted_at_ms, jobs, sealed != 0, mr_alloc(count, sizeof(int64_t)), count};
    bool ok = json_is_array(offsets) && jobs >= 0 && jobs <= MR_MAX_BATCH_JOBS;
    for (size_t i = 0; i < count; i++) {
        const json_t *offset = json_array_get(offsets, i);
        manifest->result_offsets[i] = json_integer_value(offset);
        ok = ok && json_is_integer(offset) && manifest->result_offsets[i] >= 0;
    }
    return ok;
}

bool mr_manifest_decode(mr_str value, mr_manifest *manifest, mr_error *err) {
    mr_manifest_free(manifest);
    if (!value.data) return true;
    json_t *record = json_loadb(value.data, value.size, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(record, "version"));
    bool ok = version == VERSION && read_fields(record, manifest);
    json_decref(record);
    if (ok) return true;
    mr_manifest_free(manifest);
    if (version > VERSION) {
        return mr_fail(err, MR_BAD_INPUT,
                       "its record has version %lld, and this release reads %d: upgrade it", version,
                       VERSION);
    }
    return mr_fail(err, MR_BAD_INPUT, "its record in the batches topic is damaged: use another name");
}

bool mr_manifest_follow(mr_reader *reader, const char *batch, int timeout_ms, mr_manifest *manifest,
                        mr_error *err) {
    char *key = mr_manifest_key(batch);
    const rd_kafka_message_t *record = NULL;
    bool ok = mr_reader_next(reader, timeout_ms, &record, err);
    while (ok && record) {
        if (record->key && mr_str_is((mr_str){record->key, record->key_len}, key) &&
            !mr_manifest_decode((mr_str){record->payload, record->len}, manifest, err)) {
            ok = mr_fail_in(err, "the batch %s", batch);
        }
        ok = ok && mr_reader_next(reader, 0, &record, err);
    }
    free(key);
    return ok;
}

mr_reader *mr_manifest_load(mr_cluster *cluster, const char *batch, mr_manifest *manifest, mr_error *err) {
    if (!mr_cluster_open(cluster, MR_TOPIC_BATCHES, false, err)) return NULL;
    mr_reader *reader = mr_cluster_reader(cluster, MR_TOPIC_BATCHES, NULL, 0, NULL, err);
    bool ok = reader != NULL;
    while (ok && !mr_reader_has_caught_up(reader))
        ok = mr_manifest_follow(reader, batch, POLL_MS, manifest, err);
    if (ok) return reader;
    mr_reader_destroy(reader);
    return NULL;
}
