/* BERT's tokenizer. Control characters are dropped, and the text is cut at white space and around each
 * punctuation mark and CJK ideograph. Each word then takes the longest token that fits, again and again.
 * A word that cannot be spelled to its end is one unknown token. */
#pragma once

#include "engine/text/vocab.h"

typedef struct {
    const mr_vocab *vocab;
    size_t longest_bytes; /* of any token */
    int32_t unknown;
    bool lowercase, strip_accents;
} mr_wordpiece;

/* `vocab` must outlive it. */
mr_wordpiece mr_wordpiece_of(const mr_vocab *vocab, int32_t unknown, bool lowercase, bool strip_accents);

/* Appends the tokens of `text`, which is valid UTF-8. */
void mr_wordpiece_encode(const mr_wordpiece *wordpiece, mr_str text, mr_tokens *out);
