/* Results, as OpenAI's responses. A result may be a stranger's record, so no field is trusted to be there. */
#include <endian.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "schemas/fields.h"
#include "schemas/json_format.h"
#include "schemas/openai.h"

enum { HTTP_OK = 200, HTTP_BAD_REQUEST = 400, HTTP_SERVER_ERROR = 500 };

/* A new reference, to null if the field is absent. */
static json_t *copy(const json_t *record, const char *name) {
    json_t *value = json_object_get(record, name);
    return value ? json_incref(value) : json_null();
}

static json_t *make_id(const char *prefix, const mr_openai_response *response) {
    return json_sprintf("%s%016" PRIx64, prefix, mr_hash_mix(0, response->serial));
}

/* A list of the results' fields. */
static json_t *read_results(const mr_openai_response *response) {
    json_t *results = mr_json_made(json_array());
    for (size_t i = 0; i < response->n_results; i++) {
        mr_error err;
        mr_reading reading = {.fields = mr_json_made(json_object()), .max_values = SIZE_MAX, .err = &err};
        mr_json_read_record(&reading, response->results[i]);
        mr_json_append(results, reading.fields);
    }
    return results;
}

static json_int_t total(const json_t *results, const char *name) {
    json_int_t sum = 0;
    for (size_t i = 0; i < json_array_size(results); i++) {
        sum += (int32_t)json_integer_value(json_object_get(json_array_get(results, i), name));
    }
    return sum;
}

/* ---- Text ---- */

static json_t *chat_choice(const json_t *sample) {
    json_t *message =
        json_pack("{ss so sn}", "role", "assistant", "content", copy(sample, "text"), "refusal");
    if (mr_field(sample, "reasoning")) mr_json_set(message, "reasoning", copy(sample, "reasoning"));
    json_t *entries = mr_field(sample, "logprobs");
    return json_pack("{so so}", "message", message, "logprobs",
                     entries ? json_pack("{sO sn}", "content", entries, "refusal") : json_null());
}

static json_t *alternatives_of(const json_t *entry) {
    json_t *map = mr_json_made(json_object());
    const json_t *list = mr_field(entry, "top_logprobs");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *other = json_array_get(list, i);
        const char *token = json_string_value(mr_field(other, "token"));
        if (token && !json_object_get(map, token)) mr_json_set(map, token, copy(other, "logprob"));
    }
    return map;
}

static json_int_t characters_in(const json_t *bytes) {
    json_int_t count = 0;
    for (size_t i = 0; i < json_array_size(bytes); i++) {
        count += (json_integer_value(json_array_get(bytes, i)) & 0xC0) != 0x80;
    }
    return count;
}

/* The older shape: a list for each property. */
static json_t *logprobs_by_property(const json_t *entries) {
    json_t *lists = json_pack("{s[] s[] s[] s[]}", "tokens", "token_logprobs", "top_logprobs", "text_offset");
    json_int_t offset = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        mr_json_append(json_object_get(lists, "tokens"), copy(entry, "token"));
        mr_json_append(json_object_get(lists, "token_logprobs"), copy(entry, "logprob"));
        mr_json_append(json_object_get(lists, "top_logprobs"), alternatives_of(entry));
        mr_json_append(json_object_get(lists, "text_offset"), json_integer(offset));
        offset += characters_in(mr_field(entry, "bytes"));
    }
    return lists;
}

static json_t *completion_choice(const json_t *sample) {
    const json_t *entries = mr_field(sample, "logprobs");
    return json_pack("{so so}", "text", copy(sample, "text"), "logprobs",
                     entries ? logprobs_by_property(entries) : json_null());
}

static void add_choice(json_t *choices, const json_t *sample, bool is_chat) {
    json_t *choice = json_pack("{sI}", "index", (json_int_t)json_array_size(choices));
    json_object_update_new(choice, is_chat ? chat_choice(sample) : completion_choice(sample));
    mr_json_set(choice, "finish_reason", copy(sample, "finish_reason"));
    if (mr_field(sample, "scores")) mr_json_set(choice, "scores", copy(sample, "scores"));
    if (mr_field(sample, "truncated_tokens"))
        mr_json_set(choice, "truncated_tokens", copy(sample, "truncated_tokens"));
    mr_json_append(choices, choice);
}

static json_t *text_body(const mr_openai_response *response, const json_t *results) {
    bool is_chat = response->shape.route == MR_OPENAI_CHAT;
    json_t *choices = mr_json_made(json_array());
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i), *samples = mr_field(result, "samples");
        if (!samples) add_choice(choices, result, is_chat);
        for (size_t j = 0; j < json_array_size(samples); j++)
            add_choice(choices, json_array_get(samples, j), is_chat);
    }
    json_int_t prompt = total(results, "prompt_tokens"), completion = total(results, "completion_tokens");
    json_t *usage = json_pack("{sI sI sI s{sI}}", "prompt_tokens", prompt, "completion_tokens", completion,
                              "total_tokens", prompt + completion, "prompt_tokens_details", "cached_tokens",
                              total(results, "cached_tokens"));
    return json_pack("{so ss sI so so so so}", "id", make_id(is_chat ? "chatcmpl-" : "cmpl-", response),
                     "object", is_chat ? "chat.completion" : "text_completion", "created",
                     (json_int_t)response->created_unix_s, "model", mr_json_utf8(mr_str_of(response->model)),
                     "choices", choices, "usage", usage, "system_fingerprint",
                     copy(json_array_get(results, 0), "fingerprint"));
}

/* ---- Embeddings ---- */

/* Of 32-bit floats, little-endian. */
static json_t *in_base64(const json_t *vector) {
    mr_buf bytes = {0};
    for (size_t i = 0; i < json_array_size(vector); i++) {
        float value = (float)json_number_value(json_array_get(vector, i));
        uint32_t bits = 0;
        memcpy(&bits, &value, sizeof bits);
        mr_buf_add(&bytes, &(uint32_t){htole32(bits)}, sizeof bits);
    }
    json_t *text = mr_json_base64(mr_buf_str(&bytes));
    mr_buf_free(&bytes);
    return text;
}

static json_t *embeddings_body(const mr_openai_response *response, const json_t *results) {
    json_t *data = mr_json_made(json_array());
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        json_t *vector =
            response->shape.in_base64 ? in_base64(mr_field(result, "embedding")) : copy(result, "embedding");
        mr_json_append(data, json_pack("{ss sI so}", "object", "embedding", "index", (json_int_t)i,
                                       "embedding", vector));
    }
    json_int_t tokens = total(results, "prompt_tokens");
    return json_pack("{ss so so s{sI sI}}", "object", "list", "data", data, "model",
                     mr_json_utf8(mr_str_of(response->model)), "usage", "prompt_tokens", tokens,
                     "total_tokens", tokens);
}

/* ---- The whole ---- */

static json_t *first_error(const json_t *results) {
    json_t *error = NULL;
    for (size_t i = 0; !error && i < json_array_size(results); i++)
        error = mr_field(json_array_get(results, i), "error");
    return error;
}

static json_t *make_body(const mr_openai_response *response, const json_t *results, int *status) {
    const json_t *error = first_error(results);
    *status = HTTP_OK;
    if (!error)
        return (response->shape.route == MR_OPENAI_EMBEDDINGS ? embeddings_body : text_body)(response,
                                                                                             results);
    mr_str code = mr_json_str(mr_field(error, "code"));
    bool is_ours =
        mr_str_is(code, mr_status_code(MR_BAD_MODEL)) || mr_str_is(code, mr_status_code(MR_CRASHED));
    *status = is_ours ? HTTP_SERVER_ERROR : HTTP_BAD_REQUEST;
    return json_pack("{s{so ss sn so}}", "error", "message", copy(error, "message"), "type",
                     is_ours ? "server_error" : "invalid_request_error", "param", "code",
                     copy(error, "code"));
}

int mr_openai_write_response(const mr_openai_response *response, mr_buf *out) {
    int status = 0;
    json_t *results = read_results(response), *body = mr_json_made(make_body(response, results, &status));
    mr_json_print(out, body);
    json_decref(body);
    json_decref(results);
    return status;
}

/* OpenAI keeps failures in a file of their own, with a null `error`. Among the answers they must stand out,
 * so both places have it. */
void mr_openai_write_batch_line(const mr_openai_response *response, mr_buf *out) {
    int status = 0;
    json_t *results = read_results(response), *body = make_body(response, results, &status);
    json_t *line = mr_json_made(json_pack("{so so s{si so so} sO?}", "id", make_id("batch_req_", response),
                                          "custom_id", copy(json_array_get(results, 0), "id"), "response",
                                          "status_code", status, "request_id", make_id("req_", response),
                                          "body", body, "error", first_error(results)));
    mr_json_print(out, line);
    json_decref(line);
    json_decref(results);
}
