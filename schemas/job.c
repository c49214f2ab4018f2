#include "schemas/job.h"

#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "base/suggest.h"
#include "base/timestamp.h"
#include "base/utf8.h"
#include "schemas/fields.h"
#include "schemas/logit_bias.h"
#include "schemas/messages.h"
#include "schemas/metadata.h"
#include "schemas/record.h"
#include "schemas/response_format.h"

static const char *const job_fields[] = {"id",
                                         "prompt",
                                         "messages",
                                         "max_tokens",
                                         "max_completion_tokens",
                                         "temperature",
                                         "top_k",
                                         "top_p",
                                         "min_p",
                                         "presence_penalty",
                                         "frequency_penalty",
                                         "repetition_penalty",
                                         "seed",
                                         "stop",
                                         "ignore_eos",
                                         "logprobs",
                                         "top_logprobs",
                                         "prompt_logprobs",
                                         "logit_bias",
                                         "n",
                                         "choices",
                                         "response_format",
                                         "truncate",
                                         "input",
                                         "chat_template_kwargs",
                                         "model",
                                         "deadline",
                                         "metadata",
                                         "version",
                                         NULL};

/* No misspellings: each means something to OpenAI's API or to other engines, and could change an answer. */
static const char *const unsupported_fields[] = {"best_of", "body",        "custom_id",   "dimensions",
                                                 "echo",    "grammar",     "json_schema", "stream",
                                                 "suffix",  "tool_choice", "tools",       "reasoning_effort"};

/* From 1973 to the end of 9999. A number outside these is a time in some other unit. */
#define MIN_DEADLINE_MS 100000000000
#define MAX_DEADLINE_MS 253402300799999

typedef enum { INT, FLOAT, SWITCH } setting_type;

/* The fields that are a plain member of the request, with a default. */
static const struct {
    const char *name;
    setting_type type;
    size_t offset;
} settings[] = {
    {"max_tokens", INT, offsetof(mr_request, max_tokens)},
    {"temperature", FLOAT, offsetof(mr_request, sampling.temperature)},
    {"top_k", INT, offsetof(mr_request, sampling.top_k)},
    {"top_p", FLOAT, offsetof(mr_request, sampling.top_p)},
    {"min_p", FLOAT, offsetof(mr_request, sampling.min_p)},
    {"presence_penalty", FLOAT, offsetof(mr_request, sampling.presence_penalty)},
    {"frequency_penalty", FLOAT, offsetof(mr_request, sampling.frequency_penalty)},
    {"repetition_penalty", FLOAT, offsetof(mr_request, sampling.repetition_penalty)},
    {"ignore_eos", SWITCH, offsetof(mr_request, ignore_eos)},
    {"logprobs", SWITCH, offsetof(mr_request, logprobs)},
    {"top_logprobs", INT, offsetof(mr_request, top_logprobs)},
    {"prompt_logprobs", SWITCH, offsetof(mr_request, prompt_logprobs)},
    {"n", INT, offsetof(mr_request, n_samples)},
    {"truncate", SWITCH, offsetof(mr_request, truncate)},
};

bool mr_job_id_is_valid(mr_str id) {
    return id.data && id.size <= MR_MAX_ID_BYTES && mr_utf8_is_valid(id);
}

static bool check_id(mr_str id, mr_error *err) {
    if (!id.data || mr_job_id_is_valid(id)) return true;
    if (id.size <= MR_MAX_ID_BYTES) return mr_fail(err, MR_BAD_JOB, "id is not UTF-8: convert it to UTF-8");
    return mr_fail(err, MR_JOB_TOO_LONG, "id has %zu bytes, but the limit is %d", id.size, MR_MAX_ID_BYTES);
}

static bool check_size(size_t size, mr_error *err) {
    if (size <= MR_MAX_JOB_BYTES) return true;
    return mr_fail(err, MR_JOB_TOO_LONG, "the job has %zu bytes, but the limit is %d: shorten it", size,
                   MR_MAX_JOB_BYTES);
}

static bool check_deadline(int64_t unix_ms, mr_error *err) {
    if (unix_ms >= MIN_DEADLINE_MS && unix_ms <= MAX_DEADLINE_MS) return true;
    return mr_fail(err, MR_BAD_JOB,
                   "deadline is %" PRId64
                   " ms after 1970, which looks like %s: give milliseconds since 1970, or a "
                   "time such as \"2030-01-31T18:00:00Z\"",
                   unix_ms, unix_ms < MIN_DEADLINE_MS ? "seconds, or a duration" : "a smaller unit");
}

void mr_job_free(mr_job *job) {
    mr_request_free(&job->request);
    mr_str_free(&job->id);
    mr_str_free(&job->metadata);
    mr_str_free(&job->model);
}

/* ---- Decoding ---- */

/* A name that is near one of ours is more likely a slip than a column of the user's own. */
static bool is_foreign(const char *name) {
    /* Only JSON has our version, and tables often have the other two beside a prompt. */
    static const char *const columns[] = {"version", "response", "truncated"};
    for (size_t i = 0; i < MR_COUNT(columns); i++) {
        if (strcmp(name, columns[i]) == 0) return true;
    }
    for (size_t i = 0; i < MR_COUNT(unsupported_fields); i++) {
        if (strcmp(name, unsupported_fields[i]) == 0) return false;
    }
    mr_suggestion near = {.typed = mr_str_of(name)};
    for (size_t i = 0; job_fields[i]; i++) mr_suggest(&near, job_fields[i]);
    mr_suggest(&near, "metadata_json_keys");
    return !near.best;
}

static bool check_names(json_t *fields, mr_error *err) {
    for (size_t i = 0; i < MR_COUNT(unsupported_fields); i++) {
        const char *name = unsupported_fields[i];
        if (mr_field(fields, name)) {
            return mr_fail(err, MR_BAD_JOB, "this release does not support the field \"%s\": remove it",
                           name);
        }
        json_object_del(fields, name);
    }
    /* A job that was read from Avro and saved as JSON has this, as null. */
    if (!mr_field(fields, "metadata_json_keys")) json_object_del(fields, "metadata_json_keys");
    return mr_fields_check_names(fields, job_fields, err);
}

static bool read_id(const json_t *fields, mr_str *id, mr_error *err) {
    const json_t *value = mr_field(fields, "id");
    if (value && !json_is_string(value))
        return mr_field_mismatch("id", value, "a string or an integer (17, not 17.0)", err);
    *id = mr_str_copy(mr_json_str(value));
    return check_id(*id, err);
}

static bool read_deadline(const json_t *fields, int64_t *unix_ms, mr_error *err) {
    const json_t *value = mr_field(fields, "deadline");
    if (!value) return true;
    if (json_is_string(value) && !mr_timestamp_parse(mr_json_str(value), unix_ms)) {
        return mr_fail(err, MR_BAD_JOB,
                       "deadline is \"%.64s\", but must be a date and time with a zone, such as "
                       "\"2030-01-31T18:00:00Z\", or milliseconds since 1970",
                       json_string_value(value));
    }
    if (json_is_real(value) && fabs(json_real_value(value)) < 0x1p62) {
        *unix_ms = (int64_t)json_real_value(value); /* a clock's seconds, times 1000 */
    } else if (!json_is_string(value) && !mr_field_int64(fields, "deadline", unix_ms, err)) {
        return false;
    }
    return check_deadline(*unix_ms, err);
}

/* `value` is a list of strings, or one. */
static bool read_strings(const json_t *value, const char *item_name, mr_str **strings, size_t *count,
                         mr_error *err) {
    bool is_list = json_is_array(value);
    *count = is_list ? json_array_size(value) : 1;
    if (*count) *strings = mr_alloc(*count, sizeof **strings);
    for (size_t i = 0; i < *count; i++) {
        const json_t *item = is_list ? json_array_get(value, i) : value;
        if (!json_is_string(item)) return mr_field_mismatch(item_name, item, "a string", err);
        (*strings)[i] = mr_str_copy(mr_json_str(item));
    }
    return true;
}

static bool read_stops(const json_t *value, mr_request *request, mr_error *err) {
    if (!value) return true;
    if (!json_is_array(value) && !json_is_string(value))
        return mr_field_mismatch("stop", value, "a string or a list of strings", err);
    return read_strings(value, "each item of stop", &request->stops, &request->n_stops, err);
}

static bool read_choices(const json_t *value, mr_request *request, mr_error *err) {
    if (!value) return true;
    if (!json_is_array(value)) return mr_field_mismatch("choices", value, "a list of strings", err);
    if (json_array_size(value) == 0)
        return mr_fail(err, MR_BAD_JOB, "choices is empty: give the labels, or leave it out for free text");
    return read_strings(value, "each item of choices", &request->choices, &request->n_choices, err);
}

static bool read_settings(const json_t *fields, mr_request *request, mr_error *err) {
    bool ok = true;
    for (size_t i = 0; ok && i < MR_COUNT(settings); i++) {
        void *value = (char *)request + settings[i].offset;
        switch (settings[i].type) {
        case INT: ok = mr_field_int32(fields, settings[i].name, value, err); break;
        case FLOAT: ok = mr_field_float(fields, settings[i].name, value, err); break;
        case SWITCH: ok = mr_field_bool(fields, settings[i].name, value, err); break;
        }
    }
    return ok;
}

static bool read_max_completion_tokens(const json_t *fields, mr_request *request, mr_error *err) {
    int32_t max_tokens = request->max_tokens;
    if (!mr_field_int32(fields, "max_completion_tokens", &request->max_tokens, err)) return false;
    if (!mr_field(fields, "max_tokens") || max_tokens == request->max_tokens) return true;
    return mr_fail(err, MR_BAD_JOB, "max_tokens is %d, but max_completion_tokens is %d: give one of them",
                   max_tokens, request->max_tokens);
}

static bool read_request(json_t *fields, mr_request *request, mr_error *err) {
    request->has_seed = mr_field(fields, "seed") != NULL;
    return mr_fields_check_version(fields, err) && check_names(fields, err) &&
           read_id(fields, &request->id, err) && mr_field_text(fields, "prompt", &request->prompt, err) &&
           mr_messages_read(mr_field(fields, "messages"), request, err) &&
           mr_field_text(fields, "input", &request->input, err) &&
           mr_field_text(fields, "chat_template_kwargs", &request->template_kwargs, err) &&
           read_settings(fields, request, err) && read_max_completion_tokens(fields, request, err) &&
           mr_field_int64(fields, "seed", &request->seed, err) &&
           read_stops(mr_field(fields, "stop"), request, err) &&
           read_choices(mr_field(fields, "choices"), request, err) &&
           mr_logit_bias_read(mr_field(fields, "logit_bias"), request, err) &&
           mr_response_format_read(mr_json_str(mr_field(fields, "response_format")), &request->json_schema,
                                   err) &&
           mr_request_check(request, err);
}

static bool decode(mr_codec *codec, const mr_encoded *record, mr_job *job, mr_error *err) {
    *job = (mr_job){.request = mr_request_default()};
    mr_reading reading = {.fields = mr_json_made(json_object()),
                          .max_values = MR_MAX_FIELD_VALUES,
                          .is_foreign = is_foreign,
                          .err = err,
                          .failed = !check_size(record->value.size, err)};
    bool ok = mr_record_read(codec, MR_RECORD_JOB, record, &reading) &&
              read_request(reading.fields, &job->request, err) &&
              read_deadline(reading.fields, &job->deadline_unix_ms, err) &&
              mr_field_text(reading.fields, "model", &job->model, err);
    if (!ok) {
        mr_request_free(&job->request);
        job->deadline_unix_ms = 0;
    }
    mr_str id = mr_json_str(mr_field(reading.fields, "id"));
    if (mr_job_id_is_valid(id)) job->id = mr_str_copy(id);
    job->metadata = mr_str_copy(mr_json_str(mr_field(reading.fields, "metadata")));
    json_decref(reading.fields);
    return ok;
}

bool mr_job_decode(mr_codec *codec, mr_str bytes, mr_job *job, mr_error *err) {
    return decode(codec, &(mr_encoded){.value = bytes}, job, err);
}

bool mr_job_decode_record(mr_codec *codec, mr_str value, mr_str schema_id, mr_job *job, mr_error *err) {
    return decode(codec, &(mr_encoded){value, schema_id, .is_from_kafka = true}, job, err);
}

/* ---- Encoding: what is absent or at its default is left out ---- */

static void write_settings(json_t *fields, const mr_request *request) {
    static const size_t sizes[] = {[INT] = sizeof(int32_t), [FLOAT] = sizeof(float), [SWITCH] = sizeof(bool)};
    const mr_request defaults = mr_request_default();
    for (size_t i = 0; i < MR_COUNT(settings); i++) {
        const char *name = settings[i].name;
        const void *value = (const char *)request + settings[i].offset;
        if (memcmp(value, (const char *)&defaults + settings[i].offset, sizes[settings[i].type]) == 0)
            continue;
        switch (settings[i].type) {
        case INT: mr_json_set(fields, name, json_integer(*(const int32_t *)value)); break;
        case FLOAT: mr_json_set(fields, name, mr_json_float(*(const float *)value)); break;
        case SWITCH: mr_json_set(fields, name, json_boolean(*(const bool *)value)); break;
        }
    }
}

static json_t *strings_to_json(const mr_str *strings, size_t count) {
    json_t *list = mr_json_made(json_array());
    for (size_t i = 0; i < count; i++) mr_json_append(list, mr_json_bytes(strings[i]));
    return list;
}

static json_t *request_to_json(const mr_request *request) {
    json_t *fields = mr_json_made(json_object());
    if (request->id.data) mr_json_set(fields, "id", mr_json_bytes(request->id));
    if (request->prompt.data) mr_json_set(fields, "prompt", mr_json_bytes(request->prompt));
    if (request->n_messages) mr_json_set(fields, "messages", mr_messages_to_json(request));
    write_settings(fields, request);
    if (request->has_seed) mr_json_set(fields, "seed", json_integer(request->seed));
    if (request->n_stops) mr_json_set(fields, "stop", strings_to_json(request->stops, request->n_stops));
    if (request->n_choices)
        mr_json_set(fields, "choices", strings_to_json(request->choices, request->n_choices));
    if (request->n_biases) mr_json_set(fields, "logit_bias", mr_logit_bias_to_json(request));
    if (request->input.data) mr_json_set(fields, "input", mr_json_bytes(request->input));
    return fields;
}

static bool write_object(json_t *fields, const char *name, mr_str text, mr_error *err) {
    if (!text.data) return true;
    mr_json_span span = mr_scan_measure(text);
    json_t *canonical = mr_metadata_from_json(&span, err);
    if (!canonical) return mr_fail_in(err, "%s", name);
    mr_json_set(fields, name, canonical);
    return true;
}

static bool write_response_format(json_t *fields, mr_str schema, mr_error *err) {
    if (!schema.data) return true;
    mr_buf text = {0};
    bool ok = mr_response_format_write(schema, &text, err) &&
              write_object(fields, "response_format", mr_buf_str(&text), err);
    mr_buf_free(&text);
    return ok;
}

static bool write_the_rest(json_t *fields, const mr_job *job, mr_error *err) {
    if (!write_object(fields, "chat_template_kwargs", job->request.template_kwargs, err) ||
        !write_response_format(fields, job->request.json_schema, err)) {
        return false;
    }
    if (job->model.data) mr_json_set(fields, "model", mr_json_utf8(job->model));
    if (job->deadline_unix_ms) mr_json_set(fields, "deadline", json_integer(job->deadline_unix_ms));
    return (!job->deadline_unix_ms || check_deadline(job->deadline_unix_ms, err)) &&
           write_object(fields, "metadata", job->metadata, err);
}

bool mr_job_encode(mr_codec *codec, const mr_job *job, mr_buf *out, mr_error *err) {
    if (!check_id(job->request.id, err) || !mr_request_check(&job->request, err)) return false;
    json_t *fields = request_to_json(&job->request);
    if (!write_the_rest(fields, job, err)) {
        json_decref(fields);
        return false;
    }
    size_t start = out->size;
    mr_record_write(codec, MR_RECORD_JOB, fields, out);
    if (check_size(out->size - start, err)) return true;
    mr_buf_truncate(out, start);
    return false;
}
