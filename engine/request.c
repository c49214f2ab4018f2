#include "engine/request.h"

#include "base/alloc.h"
#include "base/utf8.h"

mr_request mr_request_default(void) {
    return (mr_request){.max_tokens = MR_DEFAULT_MAX_TOKENS,
                        .sampling = {.top_p = 1, .repetition_penalty = 1}};
}

void mr_request_free(mr_request *request) {
    mr_str_free(&request->id);
    mr_str_free(&request->prompt);
    mr_str_free(&request->input);
    mr_str_free(&request->template_kwargs);
    for (size_t i = 0; i < request->n_messages; i++) {
        mr_str_free(&request->messages[i].role);
        mr_str_free(&request->messages[i].content);
    }
    free(request->messages);
    for (size_t i = 0; i < request->n_stops; i++) mr_str_free(&request->stops[i]);
    free(request->stops);
    *request = mr_request_default();
}

static bool check_range(const char *field, float value, float low, float high, mr_error *err) {
    if (value >= low && value <= high) return true;
    return mr_fail(err, MR_BAD_JOB, "%s is %g, but must be from %g to %g", field, value, low, high);
}

static bool check_sampling(const mr_sampling *sampling, mr_error *err) {
    if (sampling->top_k < 0) {
        return mr_fail(err, MR_BAD_JOB, "top_k is %d: give a count of tokens, or 0 for all", sampling->top_k);
    }
    return check_range("temperature", sampling->temperature, 0, 100, err) &&
           check_range("top_p", sampling->top_p, 0, 1, err) &&
           check_range("min_p", sampling->min_p, 0, 1, err) &&
           check_range("presence_penalty", sampling->presence_penalty, -2, 2, err) &&
           check_range("frequency_penalty", sampling->frequency_penalty, -2, 2, err) &&
           check_range("repetition_penalty", sampling->repetition_penalty, 0.01F, 100, err);
}

static bool check_text(const char *field, mr_str text, mr_error *err) {
    size_t valid = mr_utf8_valid_size(text);
    if (valid == text.size) return true;
    return mr_fail(err, MR_BAD_JOB, "%s is not UTF-8 at byte %zu: convert it to UTF-8", field, valid);
}

static bool check_kind(const mr_request *request, mr_error *err) {
    if (request->prompt.data && request->n_messages) {
        return mr_fail(err, MR_BAD_JOB, "the job has both prompt and messages: give one of them");
    }
    if (request->input.data && (request->prompt.data || request->n_messages)) {
        return mr_fail(err, MR_BAD_JOB, "the job has both input and %s: give one of them",
                       request->n_messages ? "messages" : "prompt");
    }
    if (!request->prompt.data && !request->n_messages && !request->input.data) {
        return mr_fail(err, MR_BAD_JOB, "the job has neither prompt nor messages nor input: give one");
    }
    if (request->template_kwargs.data && !request->n_messages) {
        return mr_fail(err, MR_BAD_JOB, "chat_template_kwargs serves only a job with messages: remove it");
    }
    if (request->input.data && (request->logprobs || request->n_stops)) {
        return mr_fail(err, MR_BAD_JOB, "a job with input generates no text: remove %s",
                       request->logprobs ? "logprobs" : "stop");
    }
    return true;
}

static bool check_texts(const mr_request *request, mr_error *err) {
    if (request->n_messages > MR_MAX_MESSAGES) {
        return mr_fail(err, MR_JOB_TOO_LONG, "the job has %zu messages, but the limit is %d",
                       request->n_messages, MR_MAX_MESSAGES);
    }
    for (size_t i = 0; i < request->n_messages; i++) {
        const mr_message *message = &request->messages[i];
        if (!message->role.size) return mr_fail(err, MR_BAD_JOB, "messages[%zu] has no role", i);
        if (!check_text("role", message->role, err) || !check_text("content", message->content, err)) {
            return mr_fail_in(err, "messages[%zu]", i);
        }
    }
    return check_text("prompt", request->prompt, err) && check_text("input", request->input, err) &&
           check_text("chat_template_kwargs", request->template_kwargs, err);
}

static bool check_stops(const mr_request *request, mr_error *err) {
    if (request->n_stops > MR_MAX_STOPS) {
        return mr_fail(err, MR_BAD_JOB, "stop has %zu strings, but the limit is %d", request->n_stops,
                       MR_MAX_STOPS);
    }
    for (size_t i = 0; i < request->n_stops; i++) {
        size_t size = request->stops[i].size;
        if (size == 0 || size > MR_MAX_STOP_BYTES) {
            return mr_fail(err, MR_BAD_JOB, "stop[%zu] has %zu bytes, but must have from 1 to %d", i, size,
                           MR_MAX_STOP_BYTES);
        }
        if (!check_text("stop", request->stops[i], err)) return false;
    }
    return true;
}

bool mr_request_check(const mr_request *request, mr_error *err) {
    if (request->max_tokens < 1) {
        return mr_fail(err, MR_BAD_JOB, "max_tokens is %d, but must be 1 or more", request->max_tokens);
    }
    return check_kind(request, err) && check_texts(request, err) && check_sampling(&request->sampling, err) &&
           check_stops(request, err);
}

const char *mr_finish_name(mr_finish finish) {
    static const char *const names[] = {"stop", "length", "error"};
    return names[finish];
}

void mr_completion_free(mr_completion *completion) {
    mr_str_free(&completion->text);
    mr_str_free(&completion->reasoning);
    free(completion->embedding);
    for (size_t i = 0; i < completion->n_logprobs; i++) mr_str_free(&completion->logprobs[i].bytes);
    free(completion->logprobs);
    *completion = (mr_completion){0};
}
