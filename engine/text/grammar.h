/* Holds an answer to JSON, or to a JSON Schema, by telling the sampler which tokens may come next.
 *
 *     schema text -> shapes (shared, cached) -> matcher (one for each answer) -> lexicon -> mask
 *
 * What a cursor allows depends on the schema and on the tokens so far, never on what is cached. Each
 * allowed token leads on to a valid value: there are no dead ends. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"
#include "engine/text/tokenizer.h"

/* Compiles and caches grammars for one vocabulary. One thread at a time uses it. */
typedef struct mr_grammars mr_grammars;
typedef struct mr_grammar_cursor mr_grammar_cursor;

/* The tokenizer outlives it. Costs nothing until the first schema comes. */
mr_grammars *mr_grammars_create(const mr_tokenizer *tokenizer);
/* After all its cursors. */
void mr_grammars_destroy(mr_grammars *grammars);

/* A cursor at the start of a value. Fails with MR_BAD_JOB, naming the keyword and its place, if the schema
 * is broken, allows nothing, or asks for what cannot be enforced. */
mr_grammar_cursor *mr_grammars_start(mr_grammars *grammars, mr_str schema, mr_error *err);

/* The rest may be called from any thread, by one at a time for each cursor. */
mr_grammar_cursor *mr_grammar_cursor_copy(const mr_grammar_cursor *cursor);
void mr_grammar_cursor_destroy(mr_grammar_cursor *cursor);

/* Sets the logit of each token that may not come next to -infinity. Control tokens never may, and tokens
 * that end an answer only once the value is whole. Not for a cursor that is finished. False if no
 * token is left, which takes a vocabulary that cannot spell some byte of the schema. */
bool mr_grammar_cursor_mask(mr_grammar_cursor *cursor, float *logits);

/* Moves past a token that the mask allowed, other than one that ends the answer. */
void mr_grammar_cursor_accept(mr_grammar_cursor *cursor, int32_t token);

/* The value is whole and nothing can follow, so the answer ends here, with no end token. */
bool mr_grammar_cursor_is_finished(const mr_grammar_cursor *cursor);
