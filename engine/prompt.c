#include "engine/prompt.h"

#include "base/alloc.h"
#include "engine/prelude.h"
#include "engine/truncate.h"

static const mr_vocab *vocab_of(const mr_prompt_maker *maker) {
    return mr_tokenizer_vocab(mr_prompter_tokenizer(maker->prompter));
}

static bool check_kind(const mr_request *request, const mr_arch *arch, mr_error *err) {
    if (request->input.data && !arch->pooling) {
        return mr_fail(
            err, MR_BAD_JOB,
            "the job has input, but the model generates text: give prompt or messages, or embed with "
            "an embedding model or --pooling");
    }
    if (request->input.data || !arch->pooling) return true;
    return mr_fail(err, MR_BAD_JOB,
                   "the job has %s, but the model gives embeddings and no text: give input instead",
                   request->prompt.data ? "prompt" : "messages");
}

static bool fit_input(const mr_prompt_maker *maker, const mr_request *request, mr_prompt *prompt,
                      mr_error *err) {
    const size_t count = prompt->tokens.count, room = (size_t)maker->context_tokens;
    if (count == 0) return mr_fail(err, MR_BAD_JOB, "the input is empty, so the model has nothing to embed");
    if (count <= room) return true;
    if (request->truncate) {
        mr_truncate_end(vocab_of(maker), &prompt->tokens, room);
        prompt->n_truncated = (int)(count - prompt->tokens.count);
        return true;
    }
    return mr_fail(err, MR_JOB_TOO_LONG,
                   "the input has %zu tokens, but the context holds %zu: split the text%s, or set truncate",
                   count, room, count <= (size_t)maker->arch->context_tokens ? ", raise --ctx-size" : "");
}

static bool refuse_length(const mr_prompt_maker *maker, const mr_request *request, const mr_prompt *prompt,
                          mr_error *err) {
    mr_buf needs = {0};
    if (prompt->max_generated) mr_buf_printf(&needs, " and max_tokens is %d", prompt->max_generated);
    if (prompt->labels) mr_buf_printf(&needs, " and choices need %d", prompt->label_room);
    mr_error_set(err, MR_JOB_TOO_LONG,
                 "the prompt has %zu tokens%s, but the context holds %d%s: %s%s or raise --ctx-size",
                 prompt->tokens.count, mr_buf_str(&needs).data, maker->context_tokens,
                 request->truncate ? ", and truncate cannot cut enough" : "",
                 request->truncate ? "shorten the prompt" : "shorten the prompt, set truncate",
                 prompt->max_generated ? ", lower max_tokens" : "");
    mr_buf_free(&needs);
    return false;
}

static bool fit_prompt(const mr_prompt_maker *maker, const mr_request *request, mr_prompt *prompt,
                       mr_error *err) {
    const int64_t count = (int64_t)prompt->tokens.count;
    const int64_t room = (int64_t)maker->context_tokens - prompt->max_generated - prompt->label_room;
    if (count <= room) return true;
    if (!request->truncate || room < 1 ||
        !mr_truncate_middles(vocab_of(maker), &prompt->tokens, (size_t)room))
        return refuse_length(maker, request, prompt, err);
    prompt->n_truncated = (int)(count - (int64_t)prompt->tokens.count);
    return true;
}

static bool ends_with_space(const mr_vocab *vocab, const mr_tokens *tokens) {
    mr_str last = mr_vocab_bytes(vocab, tokens->ids[tokens->count - 1]);
    return last.size > 0 && (last.data[last.size - 1] == ' ' || last.data[last.size - 1] == '\n');
}

/* Labels take no room for drawn tokens, unless a thought may come first. */
static bool make_labels(const mr_prompt_maker *maker, const mr_request *request, mr_prompt *prompt,
                        mr_error *err) {
    const mr_vocab *vocab = vocab_of(maker);
    const mr_tokens *tokens = &prompt->tokens;
    mr_reasoning reasoning = mr_prelude_begin(vocab, tokens, request->n_messages > 0);
    const bool is_due = mr_prelude_is_over(&reasoning, vocab, tokens->ids, (int)tokens->count);
    mr_reasoning_free(&reasoning);
    if (is_due) prompt->max_generated = 0;
    const bool begins_text = request->n_messages && is_due && !ends_with_space(vocab, tokens);
    prompt->labels = mr_labels_create(mr_prompter_tokenizer(maker->prompter), request->choices,
                                      request->n_choices, begins_text, err);
    if (prompt->labels)
        prompt->label_room = mr_labels_longest(prompt->labels) + (is_due ? 0 : MR_PRELUDE_END_TOKENS);
    return prompt->labels != NULL;
}

static bool bind_answer(const mr_prompt_maker *maker, const mr_request *request, mr_prompt *prompt,
                        mr_error *err) {
    if (request->n_choices) return make_labels(maker, request, prompt, err);
    if (!request->json_schema.data) return true;
    prompt->cursor = mr_grammars_start(maker->grammars, request->json_schema, err);
    return prompt->cursor || mr_fail_in(err, "response_format");
}

static bool check_biases(const mr_request *request, int32_t vocab_size, mr_error *err) {
    for (size_t i = 0; i < request->n_biases; i++) {
        if (request->biases[i].token >= 0 && request->biases[i].token < vocab_size) continue;
        return mr_fail(err, MR_BAD_JOB,
                       "logit_bias has the token %d, but the model's are 0 to %d: get their ids from "
                       "`millrace tokenize` with this model",
                       request->biases[i].token, vocab_size - 1);
    }
    return true;
}

static bool check_logprobs(const mr_request *request, const mr_prompt *prompt, mr_error *err) {
    size_t count = request->logprobs ? (size_t)request->n_samples * (size_t)prompt->max_generated : 0;
    if (request->prompt_logprobs) count += prompt->tokens.count;
    count *= 1 + (size_t)request->top_logprobs;
    if (count <= MR_MAX_LOGPROB_ENTRIES) return true;
    return mr_fail(
        err, MR_JOB_TOO_LONG,
        "the result could have %zu log probabilities, but the limit is %d: lower top_logprobs, n or "
        "max_tokens%s",
        count, MR_MAX_LOGPROB_ENTRIES, request->prompt_logprobs ? ", or shorten the prompt" : "");
}

bool mr_prompt_make(const mr_prompt_maker *maker, const mr_request *request, mr_prompt *prompt,
                    mr_error *err) {
    *prompt = (mr_prompt){0};
    if (!mr_request_check(request, err) || !check_kind(request, maker->arch, err)) return false;
    if (!mr_prompter_encode(maker->prompter, request, &prompt->tokens, err)) {
        prompt->tokens.count = 0;
        return false;
    }
    if (request->input.data) return fit_input(maker, request, prompt, err);
    if (prompt->tokens.count == 0)
        return mr_fail(err, MR_BAD_JOB, "the prompt is empty, so the model has nothing to continue");
    prompt->max_generated = request->max_tokens;
    return check_biases(request, vocab_of(maker)->size, err) && bind_answer(maker, request, prompt, err) &&
           fit_prompt(maker, request, prompt, err) && check_logprobs(request, prompt, err);
}

void mr_prompt_free(mr_prompt *prompt) {
    free(prompt->tokens.ids);
    mr_labels_destroy(prompt->labels);
    mr_grammar_cursor_destroy(prompt->cursor);
    *prompt = (mr_prompt){0};
}
