/* One request on its way through the engine: prepared, advanced a token at a time or pooled, and completed.
 * One thread at a time works on it. */
#pragma once

#include <stdatomic.h>

#include "engine/model/arch.h"
#include "engine/prompter.h"
#include "engine/sampler.h"
#include "engine/scheduler.h"
#include "engine/transcript.h"

typedef struct {
    mr_sequence sequence; /* first, so that a sequence leads back to its generation */
    void *tag;
    atomic_bool cancelled; /* the one field that any thread may set */
    bool finished;

    mr_request request;
    uint64_t seed;
    mr_transcript transcript;
    mr_completion completion;
    int64_t submitted_ns, started_ns, first_token_ns;
} mr_generation;

/* Takes what `request` owns. */
mr_generation *mr_generation_create(mr_request *request, void *tag);
void mr_generation_destroy(mr_generation *generation);

/* Checks the request, and turns it into tokens. A bad one finishes here, with its error. */
void mr_generation_prepare(mr_generation *generation, const mr_prompter *prompter, const mr_arch *arch,
                           int context_tokens);

/* Samples a token, and finishes if that is the last. */
void mr_generation_advance(mr_generation *generation, const mr_prompter *prompter, mr_sampler *sampler,
                           const float *logits);

/* For a text to embed: takes a span's outputs, and finishes if they are its last. */
void mr_generation_pool(mr_generation *generation, const mr_arch *arch, const mr_span *span,
                        const float *rows);

void mr_generation_fail(mr_generation *generation, const mr_error *err);

/* Hands over the answer of a finished generation. */
mr_completion mr_generation_take(mr_generation *generation);
