#include "engine/generation.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "engine/embedding.h"

mr_generation *mr_generation_create(mr_request *request, void *tag) {
    mr_generation *generation = mr_alloc(1, sizeof *generation);
    generation->tag = tag;
    generation->request = *request;
    generation->transcript = (mr_transcript){.stops = request->stops, .n_stops = request->n_stops};
    generation->submitted_ns = mr_clock_ns();
    *request = mr_request_default();
    return generation;
}

void mr_generation_destroy(mr_generation *generation) {
    if (!generation) return;
    mr_completion_free(&generation->completion);
    mr_transcript_free(&generation->transcript);
    mr_request_free(&generation->request);
    free(generation->sequence.tokens);
    free(generation);
}

static void finish(mr_generation *generation, mr_finish reason) {
    int64_t now_ns = mr_clock_ns();
    int64_t started_ns = generation->started_ns ? generation->started_ns : now_ns;
    int64_t first_token_ns = generation->first_token_ns ? generation->first_token_ns : now_ns;
    generation->completion.timings =
        (mr_timings){mr_ns_to_ms(started_ns - generation->submitted_ns),
                     mr_ns_to_ms(first_token_ns - started_ns), mr_ns_to_ms(now_ns - first_token_ns)};
    generation->completion.finish = reason;
    generation->completion.cached_tokens = generation->sequence.n_cached;
    generation->finished = true;
    mr_transcript_end(&generation->transcript);
}

void mr_generation_fail(mr_generation *generation, const mr_error *err) {
    int32_t prompt_tokens = generation->completion.prompt_tokens;
    mr_completion_free(&generation->completion);
    generation->completion = (mr_completion){.error = *err, .prompt_tokens = prompt_tokens};
    finish(generation, MR_FINISH_ERROR);
}

static void fail_for_model(mr_generation *generation) {
    mr_error err;
    mr_generation_fail(generation, mr_error_set(&err, MR_BAD_MODEL,
                                                "the model's %s are not finite numbers: "
                                                "its file may be damaged, so fetch or convert it again",
                                                generation->request.input.data ? "embeddings" : "logits"));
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

static bool check_prompt(size_t n_prompt, int32_t max_tokens, int context_tokens, mr_error *err) {
    if (n_prompt == 0)
        return mr_fail(err, MR_BAD_JOB, "the prompt is empty, so the model has nothing to continue");
    if (n_prompt + (size_t)max_tokens <= (size_t)context_tokens) return true;
    return mr_fail(err, MR_JOB_TOO_LONG,
                   "the prompt has %zu tokens and max_tokens is %d, but the context holds %d: "
                   "shorten the prompt, lower max_tokens or raise --ctx-size",
                   n_prompt, max_tokens, context_tokens);
}

static bool check_input(size_t n_tokens, const mr_arch *arch, int context_tokens, mr_error *err) {
    if (n_tokens == 0)
        return mr_fail(err, MR_BAD_JOB, "the input is empty, so the model has nothing to embed");
    if (n_tokens <= (size_t)context_tokens) return true;
    return mr_fail(err, MR_JOB_TOO_LONG,
                   "the input has %zu tokens, but the context holds %d: split the text%s", n_tokens,
                   context_tokens, n_tokens <= (size_t)arch->context_tokens ? ", or raise --ctx-size" : "");
}

static uint64_t seed_of(const mr_request *request, const mr_tokens *prompt) {
    uint64_t seed = request->has_seed ? (uint64_t)request->seed
                                      : mr_hash(0, prompt->ids, prompt->count * sizeof(int32_t));
    if (!request->has_seed && request->id.data) seed = mr_hash(seed, request->id.data, request->id.size);
    return mr_hash_mix(seed, 0); /* the sample's index: a job has one sample */
}

static void start_answer(mr_generation *generation, const mr_prompter *prompter, mr_tokens prompt) {
    const mr_request *request = &generation->request;
    if (request->n_messages)
        mr_transcript_begin_reply(&generation->transcript, mr_prompter_tokenizer(prompter), &prompt);
    generation->seed = seed_of(request, &prompt);
    int max_tokens = (int)prompt.count + request->max_tokens;
    generation->sequence =
        (mr_sequence){.tokens = mr_realloc(prompt.ids, (size_t)max_tokens, sizeof(int32_t)),
                      .n_tokens = (int)prompt.count,
                      .max_tokens = max_tokens};
    if (request->logprobs)
        generation->completion.logprobs = mr_alloc((size_t)request->max_tokens, sizeof(mr_logprob));
}

static void start_embedding(mr_generation *generation, const mr_arch *arch, mr_tokens text) {
    generation->sequence =
        (mr_sequence){text.ids, (int)text.count, (int)text.count,
                      .every_row = mr_embedding_needs_every_row(arch), .whole = arch->traits.is_encoder};
    generation->completion.n_embedding = (size_t)arch->width;
    generation->completion.embedding = mr_alloc((size_t)arch->width, sizeof(float));
}

void mr_generation_prepare(mr_generation *generation, const mr_prompter *prompter, const mr_arch *arch,
                           int context_tokens) {
    const mr_request *request = &generation->request;
    mr_tokens tokens = {0};
    mr_error err;
    bool ok = mr_request_check(request, &err) && check_kind(request, arch, &err) &&
              mr_prompter_encode(prompter, request, &tokens, &err);
    generation->completion.prompt_tokens = ok ? (int32_t)tokens.count : 0;
    if (ok && arch->pooling && check_input(tokens.count, arch, context_tokens, &err)) {
        start_embedding(generation, arch, tokens);
    } else if (ok && !arch->pooling &&
               check_prompt(tokens.count, request->max_tokens, context_tokens, &err)) {
        start_answer(generation, prompter, tokens);
    } else {
        free(tokens.ids);
        mr_generation_fail(generation, &err);
    }
}

void mr_generation_pool(mr_generation *generation, const mr_arch *arch, const mr_span *span,
                        const float *rows) {
    mr_embedding_add(arch, span, rows, generation->completion.embedding);
    if (span->first_position + span->n_rows < generation->sequence.n_tokens) return;
    if (mr_embedding_finish(arch, generation->completion.embedding)) {
        finish(generation, MR_FINISH_STOP);
    } else {
        fail_for_model(generation);
    }
}

/* A control token is no text, so a stop string meets it only by spelling the whole token. */
static bool ends_before(const mr_generation *generation, const mr_prompter *prompter, int32_t token) {
    const mr_request *request = &generation->request;
    if (!request->ignore_eos && mr_prompter_ends_generation(prompter, token)) return true;
    for (size_t i = 0; mr_prompter_is_control(prompter, token) && i < request->n_stops; i++) {
        if (mr_str_equal(request->stops[i], mr_prompter_bytes(prompter, token))) return true;
    }
    return false;
}

static void append(mr_generation *generation, const mr_prompter *prompter, mr_sample sample) {
    mr_sequence *sequence = &generation->sequence;
    mr_completion *completion = &generation->completion;
    mr_str bytes = mr_prompter_is_control(prompter, sample.token) ? MR_STR("")
                                                                  : mr_prompter_bytes(prompter, sample.token);
    sequence->tokens[sequence->n_tokens++] = sample.token;
    completion->completion_tokens++;
    if (completion->logprobs) {
        completion->logprobs[completion->n_logprobs++] =
            (mr_logprob){sample.token, sample.logprob, .bytes = mr_str_copy(bytes)};
    }
    if (!mr_transcript_add_token(&generation->transcript, sample.token, bytes)) {
        finish(generation, MR_FINISH_STOP);
    } else if (sequence->n_tokens == sequence->max_tokens) {
        finish(generation, MR_FINISH_LENGTH);
    }
}

void mr_generation_advance(mr_generation *generation, const mr_prompter *prompter, mr_sampler *sampler,
                           const float *logits) {
    const mr_request *request = &generation->request;
    const mr_draw draw = {request->sampling,
                          generation->seed,
                          generation->sequence.tokens,
                          generation->completion.prompt_tokens,
                          generation->sequence.n_tokens,
                          request->logprobs};
    mr_sample sample;
    bool ok = mr_sampler_pick(sampler, logits, &draw, &sample);
    if (!generation->first_token_ns) generation->first_token_ns = mr_clock_ns();
    if (!ok) {
        fail_for_model(generation);
    } else if (ends_before(generation, prompter, sample.token)) {
        finish(generation, MR_FINISH_STOP);
    } else {
        append(generation, prompter, sample);
    }
}

mr_completion mr_generation_take(mr_generation *generation) {
    mr_completion completion = generation->completion;
    generation->completion = (mr_completion){0};
    if (completion.finish == MR_FINISH_ERROR || completion.embedding) return completion;
    completion.text = mr_buf_take(&generation->transcript.text);
    completion.reasoning = mr_reasoning_thought(&generation->transcript.reasoning);
    return completion;
}
