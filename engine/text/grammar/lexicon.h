/* A vocabulary, arranged to find the tokens that a matcher allows without trying each.
 *
 * Tokens are in tries, so that a byte which is refused rules out all that begin so. Inside a string that
 * would rule out little, so the plain tokens (whole characters, none of which needs an escape) are kept
 * apart: there they pass by their length alone. */
#pragma once

#include "engine/text/grammar/matcher.h"
#include "engine/text/tokenizer.h"

typedef struct mr_lexicon mr_lexicon;

mr_lexicon *mr_lexicon_create(const mr_tokenizer *tokenizer);
void mr_lexicon_destroy(mr_lexicon *lexicon);

/* What one thread needs for a search. Starts as {0}; release both with free(). */
typedef struct {
    uint64_t *allowed; /* a bit for each token */
    mr_place *places;  /* one for each byte of the token being tried */
} mr_token_search;

/* Sets the logit of each token that cannot come next to -infinity. False if that is all of them. */
bool mr_lexicon_mask(const mr_lexicon *lexicon, mr_matcher *matcher, mr_token_search *search, float *logits);
