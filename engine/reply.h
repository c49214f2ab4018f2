/* One answer to a prompt, as one sequence of the scheduler. What a row of logits is for depends on where it
 * stands:
 *
 *     prompt           thought          answer
 *     its logprobs     drawn freely     drawn, within a schema if there is one; or labels, scored
 *
 * One thread at a time works on it. */
#pragma once

#include "engine/lookup.h"
#include "engine/prompt.h"
#include "engine/scheduler.h"
#include "engine/transcript.h"

typedef struct mr_generation mr_generation;

typedef struct {
    mr_sequence sequence; /* first, so that a sequence leads back to its reply */
    mr_generation *generation;
    int index; /* among its request's samples; the first has the prompt's logprobs */
    bool finished;
    mr_transcript transcript;

    const mr_prompter *prompter;
    const mr_request *request;
    const mr_prompt *prompt;
    uint64_t seed;
    mr_grammar_cursor *cursor;
    bool is_in_prelude;  /* labels or a schema bind the answer, but a thought may come first */
    bool is_thought_cut; /* by max_tokens, before labels */
    mr_lookup lookup;
    mr_completion completion;
} mr_reply;

/* Borrows the request and the prompt, whose labels serve one reply only. */
mr_reply *mr_reply_create(const mr_prompt_maker *maker, const mr_request *request, const mr_prompt *prompt,
                          int index);
void mr_reply_destroy(mr_reply *reply);

typedef struct {
    int n_answer_rows; /* of tokens that it had just drawn or drafted: the others are like a prompt's */
    int n_generated, n_drafted, n_accepted;
} mr_reply_tally;

/* Takes a span's logits, and either finishes or sets the sequence going again. */
mr_reply_tally mr_reply_advance(mr_reply *reply, mr_sampler *sampler, const mr_span *span,
                                const float *logits, mr_draft_terms drafts);

/* For a text to embed: takes a span's outputs, and finishes if they are its last. */
void mr_reply_pool(mr_reply *reply, const mr_arch *arch, const mr_span *span, const float *rows);

/* Hands over the answer of a finished reply, without the prompt's counts or timings. */
mr_completion mr_reply_take(mr_reply *reply);
