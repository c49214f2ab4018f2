/* Byte-pair encoding of one word: merge the best pair of neighbours, the leftmost on a tie, until none can
 * merge. It never makes a control token.
 *
 *                      starts from                                the best pair
 *     byte-level       bytes                                      comes first in the list of merges
 *     SentencePiece    characters, or bytes where it has none     the same, or makes the highest score */
#pragma once

#include "engine/text/vocab.h"

typedef struct mr_bpe mr_bpe;

/* Memory that one thread reuses from word to word. Starts as {0}. */
typedef struct {
    struct mr_bpe_symbol *symbols;
    uint64_t *heap;
    size_t symbol_capacity, heap_capacity, heap_size;
} mr_bpe_scratch;

/* Each merge is two tokens with a space between them. `scores`, one a token, may be given in place of merges.
 * `vocab` must outlive it; it keeps nothing else. */
mr_bpe *mr_bpe_create(const mr_vocab *vocab, const mr_str *merges, size_t n_merges, const float *scores,
                      mr_error *err);
void mr_bpe_destroy(mr_bpe *bpe);

/* Appends the word's tokens, in O(n log n). A byte that has no token is left out, and its neighbours may
 * merge, as in Hugging Face's tokenizers. Returns such a byte, or -1 if there was none. */
int mr_bpe_encode(const mr_bpe *bpe, mr_str word, mr_bpe_scratch *scratch, mr_tokens *out);
void mr_bpe_scratch_free(mr_bpe_scratch *scratch);

uint64_t mr_bpe_hash(const mr_bpe *bpe, uint64_t seed);
