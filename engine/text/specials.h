/* Finds the control and added tokens in a text. They are cut out before any other step. */
#pragma once

#include "engine/text/marked.h"
#include "engine/text/vocab.h"

typedef struct mr_specials mr_specials;

typedef struct {
    int32_t token;     /* MR_NO_TOKEN if there is none */
    size_t start, end; /* then both are the text's size */
} mr_special_match;

/* `vocab` must outlive it. */
mr_specials *mr_specials_create(const mr_vocab *vocab);
void mr_specials_destroy(mr_specials *specials);

enum { MR_STRIPS_LEFT = 1, MR_STRIPS_RIGHT = 2 };

/* Makes a token's matches take in the white space on that side. Other tokens than control and added ones
 * are never matched, so it does nothing to them. */
void mr_specials_strip(mr_specials *specials, int32_t token, unsigned side);
uint64_t mr_specials_hash(const mr_specials *specials, uint64_t seed);

/* The leftmost one from `from` on, and the longest there. A control token counts only if `controls` is
 * set and none of its bytes is marked. */
mr_special_match mr_specials_find(const mr_specials *specials, mr_marked text, size_t from, bool controls);
