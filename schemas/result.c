#include "schemas/result.h"

#include "base/alloc.h"
#include "schemas/fields.h"
#include "schemas/json_format.h"
#include "schemas/record.h"

static json_t *logprob_to_json(const mr_logprob *logprob) {
    json_t *bytes = mr_json_made(json_array());
    for (size_t i = 0; i < logprob->bytes.size; i++) {
        mr_json_append(bytes, json_integer((unsigned char)logprob->bytes.data[i]));
    }
    return json_pack("{s:o, s:o, s:o}", "token", mr_json_utf8(logprob->bytes), "logprob",
                     mr_json_float(logprob->logprob), "bytes", bytes);
}

static json_t *logprobs_to_json(const mr_completion *completion) {
    json_t *list = mr_json_made(json_array());
    for (size_t i = 0; i < completion->n_logprobs; i++) {
        mr_json_append(list, logprob_to_json(&completion->logprobs[i]));
    }
    return list;
}

/* Avro holds the floats themselves, so it is spared the search for their shortest decimals. */
static json_t *embedding_to_json(const mr_completion *completion, mr_format format) {
    json_t *list = mr_json_made(json_array());
    for (size_t i = 0; i < completion->n_embedding; i++) {
        float value = completion->embedding[i];
        mr_json_append(list, format == MR_FORMAT_AVRO ? json_real(value) : mr_json_float(value));
    }
    return list;
}

static json_t *timings_to_json(const mr_timings *timings) {
    double first_token_ms = timings->queue_ms + timings->prompt_ms;
    return json_pack("{s:o, s:o, s:o}", "queue_ms", mr_json_figure(timings->queue_ms), "first_token_ms",
                     mr_json_figure(first_token_ms), "total_ms",
                     mr_json_figure(first_token_ms + timings->generation_ms));
}

/* The fields are in the schema's order, so that both formats print the same line. */
void mr_result_encode(mr_codec *codec, const mr_result *result, mr_buf *out) {
    const mr_completion *completion = result->completion;
    bool failed = completion->finish == MR_FINISH_ERROR;
    json_t *fields = mr_json_made(json_object());
    mr_json_set(fields, "id", mr_json_utf8(result->id));
    mr_json_set(fields, "text",
                failed || completion->embedding ? json_null() : mr_json_utf8(completion->text));
    if (completion->reasoning.data && !failed)
        mr_json_set(fields, "reasoning", mr_json_utf8(completion->reasoning));
    mr_record_set_outcome(fields, completion);
    if (completion->logprobs && !failed) mr_json_set(fields, "logprobs", logprobs_to_json(completion));
    if (completion->embedding && !failed) {
        mr_json_set(fields, "embedding", embedding_to_json(completion, mr_codec_format(codec)));
    }
    mr_json_set(fields, "error", failed ? mr_record_error(&completion->error) : json_null());
    mr_json_set(fields, "metadata", mr_json_bytes(result->metadata));
    mr_json_set(fields, "fingerprint", mr_json_utf8(mr_str_of(result->fingerprint)));
    mr_json_set(fields, "timings", timings_to_json(&completion->timings));
    mr_record_write(codec, MR_RECORD_RESULT, fields, out);
}

static bool summarize(const json_t *fields, mr_result_summary *summary, mr_error *err) {
    *summary = (mr_result_summary){.failed = mr_field(fields, "error") != NULL};
    if (!json_is_string(mr_field(fields, "id")) || !json_is_string(mr_field(fields, "finish_reason"))) {
        return mr_fail(err, MR_BAD_INPUT, "it lacks an id or a finish_reason, so it is some other record");
    }
    return mr_field_int64(fields, "prompt_tokens", &summary->prompt_tokens, err) &&
           mr_field_int64(fields, "cached_tokens", &summary->cached_tokens, err) &&
           mr_field_int64(fields, "completion_tokens", &summary->completion_tokens, err);
}

/* Fields that a later release added are printed like any other. */
bool mr_result_to_json(mr_codec *codec, mr_str bytes, mr_buf *line, mr_result_summary *summary,
                       mr_error *err) {
    static const char *const left_out_if_null[] = {"reasoning", "logprobs", "embedding"};
    json_t *fields = mr_record_read_output(codec, MR_RECORD_RESULT, bytes, err);
    bool ok = fields && summarize(fields, summary, err);
    for (size_t i = 0; ok && i < MR_COUNT(left_out_if_null); i++) {
        if (!mr_field(fields, left_out_if_null[i])) json_object_del(fields, left_out_if_null[i]);
    }
    if (ok) mr_json_write_record(line, fields);
    json_decref(fields);
    return ok || mr_record_fail_output("result", err);
}
