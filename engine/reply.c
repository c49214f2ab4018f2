#include "engine/reply.h"

#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "engine/embedding.h"
#include "engine/prelude.h"

static const mr_vocab *vocab_of(const mr_reply *reply) {
    return mr_tokenizer_vocab(mr_prompter_tokenizer(reply->prompter));
}

static int prompt_length(const mr_reply *reply) {
    return (int)reply->prompt->tokens.count;
}

static bool is_scoring(const mr_reply *reply) {
    return reply->prompt->labels && !reply->is_in_prelude;
}

static bool is_prelude_over(const mr_reply *reply) {
    return mr_prelude_is_over(&reply->transcript.reasoning, vocab_of(reply), reply->sequence.tokens,
                              reply->sequence.n_tokens);
}

static void try_next_labels(mr_reply *reply) {
    mr_sequence *sequence = &reply->sequence;
    const mr_label_path path = mr_labels_path(reply->prompt->labels, sequence->tokens + sequence->n_tokens);
    mr_sequence_continue(sequence, sequence->n_tokens - 1 + path.n_known, path.n_tokens);
}

/* ---- The start and the end ---- */

static uint64_t seed_of(const mr_request *request, const mr_tokens *prompt, int index) {
    uint64_t seed = request->has_seed ? (uint64_t)request->seed
                                      : mr_hash(0, prompt->ids, prompt->count * sizeof(int32_t));
    if (!request->has_seed && request->id.data) seed = mr_hash(seed, request->id.data, request->id.size);
    return mr_hash_mix(seed, (uint64_t)index);
}

static void start_answer(mr_reply *reply) {
    const mr_request *request = reply->request;
    const mr_prompt *prompt = reply->prompt;
    reply->transcript = (mr_transcript){.stops = request->stops, .n_stops = request->n_stops};
    if (request->n_messages)
        mr_transcript_begin_reply(&reply->transcript, mr_prompter_tokenizer(reply->prompter),
                                  &prompt->tokens);
    reply->seed = seed_of(request, &prompt->tokens, reply->index);
    reply->lookup = mr_lookup_begin();
    reply->cursor = prompt->cursor ? mr_grammar_cursor_copy(prompt->cursor) : NULL;
    /* Whether labels may wait for a thought was settled with their room, before the prompt was cut. */
    if (prompt->cursor || (prompt->labels && prompt->max_generated > 0)) {
        reply->transcript.reasoning =
            mr_prelude_begin(vocab_of(reply), &prompt->tokens, request->n_messages > 0);
        reply->is_in_prelude = !is_prelude_over(reply);
    }
    if (is_scoring(reply)) try_next_labels(reply);
    if (request->logprobs)
        reply->completion.logprobs = mr_alloc((size_t)prompt->max_generated, sizeof(mr_logprob));
    if (request->prompt_logprobs && reply->index == 0) {
        reply->completion.prompt_logprobs = mr_alloc(prompt->tokens.count - 1, sizeof(mr_logprob));
        reply->sequence.lookback = prompt_length(reply) - 1;
    }
}

static void start_embedding(mr_reply *reply, const mr_arch *arch) {
    reply->sequence.every_row = mr_embedding_needs_every_row(arch);
    reply->sequence.whole = arch->traits.is_encoder;
    reply->completion.n_embedding = (size_t)arch->width;
    reply->completion.embedding = mr_alloc((size_t)arch->width, sizeof(float));
}

mr_reply *mr_reply_create(const mr_prompt_maker *maker, const mr_request *request, const mr_prompt *prompt,
                          int index) {
    const int n_prompt = (int)prompt->tokens.count;
    const int max_tokens = n_prompt + prompt->max_generated + MR_MAX(prompt->label_room - 1, 0);
    mr_reply *reply = mr_alloc(1, sizeof *reply);
    *reply = (mr_reply){.sequence = {.tokens = mr_alloc((size_t)max_tokens, sizeof(int32_t)),
                                     .n_tokens = n_prompt,
                                     .max_tokens = max_tokens},
                        .index = index,
                        .prompter = maker->prompter,
                        .request = request,
                        .prompt = prompt};
    memcpy(reply->sequence.tokens, prompt->tokens.ids, prompt->tokens.count * sizeof(int32_t));
    if (maker->arch->pooling) {
        start_embedding(reply, maker->arch);
    } else {
        start_answer(reply);
    }
    return reply;
}

void mr_reply_destroy(mr_reply *reply) {
    if (!reply) return;
    mr_completion_free(&reply->completion);
    mr_transcript_free(&reply->transcript);
    mr_grammar_cursor_destroy(reply->cursor);
    free(reply->sequence.tokens);
    free(reply);
}

static void finish(mr_reply *reply, mr_finish reason) {
    reply->completion.finish = reason;
    reply->finished = true;
    mr_transcript_end(&reply->transcript);
}

static void fail_for_model(mr_reply *reply) {
    mr_error_set(
        &reply->completion.error, MR_BAD_MODEL,
        "the model's %s are not finite numbers: its file may be damaged, so fetch or convert it again",
        reply->completion.embedding ? "embeddings" : "logits");
    finish(reply, MR_FINISH_ERROR);
}

mr_completion mr_reply_take(mr_reply *reply) {
    mr_completion completion = reply->completion;
    reply->completion = (mr_completion){0};
    if (completion.embedding) return completion;
    completion.text = mr_buf_take(&reply->transcript.text);
    completion.reasoning = mr_reasoning_thought(&reply->transcript.reasoning);
    return completion;
}

void mr_reply_pool(mr_reply *reply, const mr_arch *arch, const mr_span *span, const float *rows) {
    mr_embedding_add(arch, span, rows, reply->completion.embedding);
    if (span->first_position + span->n_rows < reply->sequence.n_tokens) return;
    if (mr_embedding_finish(arch, reply->completion.embedding)) {
        finish(reply, MR_FINISH_STOP);
    } else {
        fail_for_model(reply);
    }
}

/* ---- What one row of logits can be for ---- */

typedef struct {
    mr_reply *reply;
    mr_sampler *sampler;
    const float *logits;
} row;

/* False, with the reply failed, if the logits are of no use. */
static bool take_softmax(row at, mr_softmax *softmax) {
    if (!mr_sampler_softmax(at.sampler, at.logits, softmax)) fail_for_model(at.reply);
    return !at.reply->finished;
}

static void fail_for_no_token(row at) {
    mr_softmax softmax;
    if (!take_softmax(at, &softmax)) return;
    mr_error_set(&at.reply->completion.error, MR_BAD_JOB,
                 "response_format: no token of this model can spell what the schema needs next: use a model "
                 "whose vocabulary has every byte");
    finish(at.reply, MR_FINISH_ERROR);
}

static void add_logprob(row at, int32_t token, mr_str bytes, mr_logprob *list, size_t *count) {
    mr_softmax softmax;
    if (!take_softmax(at, &softmax)) return;
    int32_t top[MR_MAX_TOP_LOGPROBS];
    const size_t n_top = (size_t)mr_softmax_top(&softmax, at.reply->request->top_logprobs, top);
    mr_logprob *entry = &list[(*count)++];
    *entry = (mr_logprob){token, mr_softmax_logprob(&softmax, token), mr_str_copy(bytes),
                          n_top ? mr_alloc(n_top, sizeof *entry) : NULL, n_top};
    for (size_t i = 0; i < n_top; i++) {
        entry->top[i] = (mr_logprob){top[i], mr_softmax_logprob(&softmax, top[i]),
                                     .bytes = mr_str_copy(mr_prompter_bytes(at.reply->prompter, top[i]))};
    }
}

static void score_prompt(row at) {
    mr_completion *completion = &at.reply->completion;
    mr_sequence *sequence = &at.reply->sequence;
    const int32_t token = sequence->tokens[sequence->n_tokens - sequence->lookback--];
    add_logprob(at, token, mr_prompter_bytes(at.reply->prompter, token), completion->prompt_logprobs,
                &completion->n_prompt_logprobs);
}

/* Returns how many tokens that adds to the answer. */
static int score_labels(row at) {
    mr_reply *reply = at.reply;
    mr_labels *labels = reply->prompt->labels;
    mr_softmax softmax;
    if (!take_softmax(at, &softmax) || mr_labels_take(labels, &softmax)) return 0;
    mr_completion *completion = &reply->completion;
    completion->n_scores = reply->request->n_choices;
    completion->scores = mr_alloc(completion->n_scores, sizeof(mr_score));
    const size_t best = mr_labels_score(labels, completion->scores);
    completion->completion_tokens += mr_labels_length(labels, best);
    mr_transcript_add(&reply->transcript, reply->request->choices[best]);
    finish(reply, reply->is_thought_cut ? MR_FINISH_LENGTH : MR_FINISH_STOP);
    return mr_labels_length(labels, best);
}

static int32_t pick(row at, bool is_greedy) {
    const mr_reply *reply = at.reply;
    mr_draw draw = {.settings = reply->request->sampling,
                    .seed = reply->seed,
                    .tokens = reply->sequence.tokens,
                    .n_prompt = prompt_length(reply),
                    .n_tokens = reply->sequence.n_tokens,
                    .biases = reply->request->biases,
                    .n_biases = reply->request->n_biases,
                    .cursor = reply->is_in_prelude ? NULL : reply->cursor};
    if (is_greedy) draw.settings.temperature = 0;
    return mr_sampler_pick(at.sampler, at.logits, &draw);
}

/* The model owes an answer, so a thought that it would end in is closed instead. So is one before labels that
 * has used up max_tokens: they need no more. */
static int32_t go_on_thinking(mr_reply *reply, int32_t token) {
    const int32_t close_token = reply->transcript.reasoning.close_token;
    if (token == close_token || mr_prompter_ends_generation(reply->prompter, token)) return close_token;
    reply->is_thought_cut = reply->completion.completion_tokens == reply->prompt->max_generated;
    return reply->is_thought_cut ? close_token : token;
}

/* The next token of the prelude, or MR_NO_TOKEN if this row is the answer's first. Around the thought the
 * likeliest token decides, which leaves this position's random number for the answer. */
static int32_t pick_for_prelude(row at) {
    const mr_reasoning *reasoning = &at.reply->transcript.reasoning;
    if (is_prelude_over(at.reply)) return MR_NO_TOKEN;
    const int32_t token = pick(at, reasoning->phase != MR_THINKING);
    if (token == MR_NO_TOKEN) {
        fail_for_model(at.reply);
        return token;
    }
    if (reasoning->phase == MR_THINKING) return go_on_thinking(at.reply, token);
    return mr_prelude_takes(reasoning, vocab_of(at.reply), token) ? token : MR_NO_TOKEN;
}

/* A control token is no text, so a stop string meets it only by spelling the whole token. */
static bool ends_before(const mr_reply *reply, int32_t token) {
    const mr_request *request = reply->request;
    if (!request->ignore_eos && mr_prompter_ends_generation(reply->prompter, token)) return true;
    for (size_t i = 0; mr_prompter_is_control(reply->prompter, token) && i < request->n_stops; i++) {
        if (mr_str_equal(request->stops[i], mr_prompter_bytes(reply->prompter, token))) return true;
    }
    return false;
}

static void append(row at, int32_t token) {
    mr_reply *reply = at.reply;
    mr_completion *completion = &reply->completion;
    const mr_str bytes = mr_prompter_is_control(reply->prompter, token)
                             ? MR_STR("")
                             : mr_prompter_bytes(reply->prompter, token);
    if (completion->logprobs) add_logprob(at, token, bytes, completion->logprobs, &completion->n_logprobs);
    if (reply->finished) return;
    reply->sequence.tokens[reply->sequence.n_tokens++] = token;
    completion->completion_tokens++;
    const bool is_bound = reply->cursor && !reply->is_in_prelude;
    if (is_bound) mr_grammar_cursor_accept(reply->cursor, token);
    if (!mr_transcript_add_token(&reply->transcript, token, bytes) ||
        (is_bound && mr_grammar_cursor_is_finished(reply->cursor))) {
        finish(reply, MR_FINISH_STOP);
    } else if (!reply->prompt->labels && completion->completion_tokens == reply->prompt->max_generated) {
        finish(reply, MR_FINISH_LENGTH);
    }
}

/* False, with no token drawn, if the reply has finished or this row is the first of its labels. */
static bool draw(row at) {
    mr_reply *reply = at.reply;
    int32_t token = reply->is_in_prelude ? pick_for_prelude(at) : MR_NO_TOKEN;
    if (token == MR_NO_TOKEN) {
        reply->is_in_prelude = false;
        if (reply->finished || is_scoring(reply)) return false;
        token = pick(at, false);
    }
    if (token == MR_NO_TOKEN && reply->cursor) {
        fail_for_no_token(at);
    } else if (token == MR_NO_TOKEN) {
        fail_for_model(reply);
    } else if (ends_before(reply, token)) {
        finish(reply, MR_FINISH_STOP);
    } else {
        append(at, token);
    }
    return true;
}

/* ---- A span's rows ---- */

static row next_row(row at) {
    at.logits += mr_logits_stride(mr_prompter_vocab_size(at.reply->prompter));
    return at;
}

static mr_reply_tally score_path(row at, int n_rows) {
    mr_reply_tally tally = {0};
    for (; n_rows > 0 && !at.reply->finished; n_rows--, at = next_row(at))
        tally.n_generated += score_labels(at);
    if (!at.reply->finished) try_next_labels(at.reply);
    return tally;
}

/* The first row is the last token's, and the others a draft's. Each counts only if the draft was right so
 * far.
 */
static mr_reply_tally draw_tokens(row at, int n_rows, mr_draft_terms drafts) {
    mr_reply *reply = at.reply;
    mr_sequence *sequence = &reply->sequence;
    mr_reply_tally tally = {.n_answer_rows = reply->completion.completion_tokens ? n_rows : 0,
                            .n_drafted = n_rows - 1};
    for (;; at = next_row(at), tally.n_accepted++) {
        const int32_t drafted = --n_rows > 0 ? sequence->tokens[sequence->n_tokens] : MR_NO_TOKEN;
        if (!draw(at)) {
            tally.n_generated += score_path(at, 1).n_generated;
            return tally;
        }
        tally.n_generated++;
        if (reply->finished) return tally;
        mr_lookup_follow(&reply->lookup, sequence->tokens, sequence->n_tokens, drafts);
        if (sequence->tokens[sequence->n_tokens - 1] != drafted) break;
    }
    const int room = reply->prompt->max_generated - reply->completion.completion_tokens - 1;
    mr_sequence_continue(sequence, sequence->n_tokens - 1,
                         mr_lookup_draft(&reply->lookup, sequence->tokens, sequence->n_tokens, room, drafts));
    return tally;
}

mr_reply_tally mr_reply_advance(mr_reply *reply, mr_sampler *sampler, const mr_span *span,
                                const float *logits, mr_draft_terms drafts) {
    row at = {reply, sampler, logits};
    int n_rows = span->n_outputs;
    for (; n_rows > 0 && reply->sequence.lookback > 0 && !reply->finished; n_rows--, at = next_row(at)) {
        score_prompt(at);
    }
    if (n_rows == 0 || reply->finished) return (mr_reply_tally){0};
    if (is_scoring(reply)) return score_path(at, n_rows);
    if (reply->prompt->max_generated > 0) return draw_tokens(at, n_rows, drafts);
    finish(reply, MR_FINISH_LENGTH);
    return (mr_reply_tally){0};
}
