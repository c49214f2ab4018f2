/* A request made ready to run: its tokens, cut to fit if it asks for that, and what binds its answer. Every
 * check of a request that needs a model is here, and none needs the weights. */
#pragma once

#include "engine/labels.h"
#include "engine/model/arch.h"
#include "engine/prompter.h"
#include "engine/text/grammar.h"

/* Borrows all that it points to. */
typedef struct {
    const mr_prompter *prompter;
    mr_grammars *grammars;
    const mr_arch *arch;
    int context_tokens;
} mr_prompt_maker;

typedef struct {
    mr_tokens tokens;
    int n_truncated;
    int max_generated;         /* max_tokens, or 0 where no token is drawn */
    mr_labels *labels;         /* for choices */
    int label_room;            /* tokens for the longest of them, and for closing a thought before it */
    mr_grammar_cursor *cursor; /* for a schema, at its start */
} mr_prompt;

/* Fails with MR_BAD_JOB or MR_JOB_TOO_LONG, and `prompt` then has the tokens if it came that far. The caller
 * frees it either way. One thread at a time calls it with the same `grammars`. */
bool mr_prompt_make(const mr_prompt_maker *maker, const mr_request *request, mr_prompt *prompt,
                    mr_error *err);
void mr_prompt_free(mr_prompt *prompt);
