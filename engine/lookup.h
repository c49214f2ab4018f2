/* Speculation by lookup. Where an answer's last tokens came before in its job, what followed them there is
 * a draft of what comes next:
 *
 *     ... signed by Ada Lovelace on 5 June ...  The signer is Ada   Lovelace on 5
 *                   ^^^ source                                ^^^   draft
 *
 * A step computes the draft's rows beside the last token's, for much less than a step each. Every token is
 * still picked from its own logits, so a draft changes only the time that an answer takes.
 *
 * Each token tests the guess that the lookup would have made, whether or not it was drafted. So the odds
 * follow the job for free, and drafts stop where they miss, and start again where they would hit. */
#pragma once

#include <stdint.h>

/* As {0}, no drafts. */
typedef struct {
    int max_tokens;
    float min_odds; /* of a token being reached and right */
} mr_draft_terms;

/* What pays while this many sequences share steps that have room for `max_rows` rows with logits. */
mr_draft_terms mr_draft_terms_for(int n_sequences, int max_rows);

enum { MR_MATCH_CLASSES = 5 };

typedef struct {
    int source;    /* where the guess for the next token lies */
    int n_matched; /* how many tokens before it are the same as the last ones; 0 for no guess */
    float odds[MR_MATCH_CLASSES]; /* of a guess being right, by the length of its match */
} mr_lookup;

mr_lookup mr_lookup_begin(void);

/* After each token that is added to `tokens`. */
void mr_lookup_follow(mr_lookup *lookup, const int32_t *tokens, int count, mr_draft_terms terms);

/* Writes a draft after `tokens`, of no more than `room`, and returns its length. */
int mr_lookup_draft(const mr_lookup *lookup, int32_t *tokens, int count, int room, mr_draft_terms terms);
