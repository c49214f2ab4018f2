#include "engine/lookup.h"

#include <stdbool.h>

#include "base/alloc.h"

enum {
    MAX_DRAFT = 15,
    LONG_MATCH = 8, /* a longer one is no surer */
    /* A step costs about as much as this many rows before it has any: reading the weights. */
    STEP_COST_ROWS = 4,
};

/* How far one guess moves the odds. */
#define LEARNING_RATE 0.1F

/* A drafted row pays if it is likelier to yield a token than the average row is, fixed costs included. */
mr_draft_terms mr_draft_terms_for(int n_sequences, int max_rows) {
    return (mr_draft_terms){MR_MIN(MR_MAX(max_rows / n_sequences - 1, 0), MAX_DRAFT),
                            (float)n_sequences / (float)(n_sequences + STEP_COST_ROWS)};
}

mr_lookup mr_lookup_begin(void) {
    return (mr_lookup){.odds = {0.15F, 0.4F, 0.55F, 0.7F, 0.85F}};
}

/* 1, 2, 3, up to LONG_MATCH, and from there. */
static int class_of(int n_matched) {
    return n_matched < LONG_MATCH ? MR_MIN(n_matched, MR_MATCH_CLASSES - 1) - 1 : MR_MATCH_CLASSES - 1;
}

/* The longest match. Of equals, the first from the last source on, since a copy moves forward. */
static void search(mr_lookup *lookup, const int32_t *tokens, int count) {
    const int last = count - 1;
    int at = lookup->source;
    for (int left = last; left > 0 && lookup->n_matched < LONG_MATCH; left--, at++) {
        if (at >= last) at = 0;
        int length = 0;
        while (length <= at && length < LONG_MATCH && tokens[at - length] == tokens[last - length]) length++;
        if (length <= lookup->n_matched) continue;
        lookup->n_matched = length;
        lookup->source = at + 1;
    }
}

void mr_lookup_follow(mr_lookup *lookup, const int32_t *tokens, int count, mr_draft_terms terms) {
    if (lookup->n_matched > 0) {
        const bool is_hit = tokens[lookup->source] == tokens[count - 1];
        float *odds = &lookup->odds[class_of(lookup->n_matched)];
        *odds += ((is_hit ? 1.0F : 0.0F) - *odds) * LEARNING_RATE;
        lookup->n_matched = is_hit ? lookup->n_matched + 1 : 0;
        lookup->source += is_hit;
    }
    if (lookup->n_matched == 0 && terms.max_tokens > 0) search(lookup, tokens, count);
}

int mr_lookup_draft(const mr_lookup *lookup, int32_t *tokens, int count, int room, mr_draft_terms terms) {
    int length = 0;
    for (float odds = 1; lookup->n_matched > 0 && length < MR_MIN(room, terms.max_tokens); length++) {
        odds *= lookup->odds[class_of(lookup->n_matched + length)];
        if (odds < terms.min_odds) break;
        tokens[count + length] = tokens[lookup->source + length];
    }
    return length;
}
