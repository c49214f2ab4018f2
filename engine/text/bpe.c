#include "engine/text/bpe.h"

#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"
#include "base/hash.h"

typedef struct {
    int32_t left, right, result;
} merge;

struct mr_bpe {
    const mr_vocab *vocab;
    int32_t byte_tokens[UINT8_MAX + 1];
    merge *merges; /* a merge's place is its rank */
    size_t n_merges;
    int32_t *slots; /* a hash table of rank + 1, by pair */
    size_t slot_mask;
    uint32_t *token_ranks; /* by id; NULL where merges decide */
};

static int32_t *find_slot(const mr_bpe *bpe, int32_t left, int32_t right) {
    uint64_t pair = (uint64_t)left << 32 | (uint64_t)right;
    for (size_t at = pair * 0x9E3779B97F4A7C15U >> 36;; at++) {
        int32_t *slot = &bpe->slots[at & bpe->slot_mask];
        if (*slot == 0) return slot;
        const merge *found = &bpe->merges[*slot - 1];
        if (found->left == left && found->right == right) return slot;
    }
}

/* ---- Creation ---- */

enum { BATCH = MR_VOCAB_BATCH / 3 };

/* Appends the bytes of both halves, and sets *middle to the place between them. */
static bool decode_merge(mr_vocab_kind kind, mr_str text, mr_buf *bytes, size_t *middle) {
    const char *space = text.size ? memchr(text.data, ' ', text.size) : NULL;
    if (!space) return false;
    mr_str left = {text.data, (size_t)(space - text.data)};
    if (!mr_vocab_decode(kind, bytes, left)) return false;
    *middle = bytes->size;
    return mr_vocab_decode(kind, bytes, (mr_str){space + 1, text.size - left.size - 1});
}

/* Returns how many it read before a bad one. */
static size_t read_batch(const mr_vocab *vocab, const mr_str *texts, size_t count, mr_buf *bytes,
                         merge *out) {
    size_t starts[BATCH + 1] = {0}, middles[BATCH], decoded = 0;
    mr_buf_truncate(bytes, 0);
    while (decoded < count && decode_merge(vocab->kind, texts[decoded], bytes, &middles[decoded]))
        starts[++decoded] = bytes->size;
    mr_str parts[MR_VOCAB_BATCH] = {0};
    for (size_t i = 0; i < decoded; i++) {
        parts[3 * i] = (mr_str){bytes->data + starts[i], middles[i] - starts[i]};
        parts[3 * i + 1] = (mr_str){bytes->data + middles[i], starts[i + 1] - middles[i]};
        parts[3 * i + 2] = (mr_str){bytes->data + starts[i], starts[i + 1] - starts[i]};
    }
    int32_t ids[MR_VOCAB_BATCH];
    mr_vocab_find_batch(vocab, parts, 3 * decoded, ids);
    for (size_t i = 0; i < decoded; i++) {
        out[i] = (merge){ids[3 * i], ids[3 * i + 1], ids[3 * i + 2]};
        if (out[i].left == MR_NO_TOKEN || out[i].right == MR_NO_TOKEN || out[i].result == MR_NO_TOKEN)
            return i;
    }
    return decoded;
}

static bool read_merges(mr_bpe *bpe, const mr_vocab *vocab, const mr_str *merges, mr_error *err) {
    mr_buf bytes = {0};
    size_t rank = 0;
    for (size_t read = BATCH; read == BATCH && rank < bpe->n_merges; rank += read) {
        read =
            read_batch(vocab, merges + rank, MR_MIN(BATCH, bpe->n_merges - rank), &bytes, bpe->merges + rank);
    }
    mr_buf_free(&bytes);
    if (rank < bpe->n_merges) {
        return mr_fail(err, MR_BAD_INPUT, "merge %zu, \"%.*s\", is not two tokens that make a third", rank,
                       (int)MR_MIN(merges[rank].size, 100), merges[rank].data);
    }
    for (rank = 0; rank < bpe->n_merges; rank++) {
        const merge *each = &bpe->merges[rank];
        if (vocab->types[each->result] == MR_TOKEN_CONTROL) continue;
        *find_slot(bpe, each->left, each->right) = (int32_t)rank + 1; /* of two alike, the later counts */
    }
    return true;
}

/* The higher the score, the lower the rank. */
static uint32_t rank_of_score(float score) {
    uint32_t bits = 0;
    if (score != 0) memcpy(&bits, &score, sizeof bits);
    return bits > INT32_MAX ? bits : INT32_MAX - bits;
}

static int32_t find_ordinary(const mr_vocab *vocab, mr_str bytes) {
    int32_t id = mr_vocab_find(vocab, bytes);
    return id != MR_NO_TOKEN && vocab->types[id] != MR_TOKEN_CONTROL ? id : MR_NO_TOKEN;
}

mr_bpe *mr_bpe_create(const mr_vocab *vocab, const mr_str *merges, size_t n_merges, const float *scores,
                      mr_error *err) {
    if (n_merges > MR_MAX_VOCAB_ENTRIES) {
        mr_error_set(err, MR_BAD_INPUT, "it has %zu merges, but the limit is %d", n_merges,
                     MR_MAX_VOCAB_ENTRIES);
        return NULL;
    }
    mr_bpe *bpe = mr_alloc(1, sizeof *bpe);
    bpe->vocab = vocab;
    bpe->merges = mr_alloc(n_merges, sizeof *bpe->merges);
    bpe->n_merges = n_merges;
    bpe->slot_mask = mr_vocab_slot_mask(n_merges);
    bpe->slots = mr_alloc(bpe->slot_mask + 1, sizeof *bpe->slots);
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        int32_t id = find_ordinary(vocab, (mr_str){&(char){(char)byte}, 1});
        bpe->byte_tokens[byte] = id != MR_NO_TOKEN ? id : vocab->byte_tokens[byte];
    }
    if (scores && n_merges == 0) {
        bpe->token_ranks = mr_alloc((size_t)vocab->size, sizeof *bpe->token_ranks);
        for (int32_t id = 0; id < vocab->size; id++) bpe->token_ranks[id] = rank_of_score(scores[id]);
    }
    if (read_merges(bpe, vocab, merges, err)) return bpe;
    mr_bpe_destroy(bpe);
    return NULL;
}

void mr_bpe_destroy(mr_bpe *bpe) {
    if (!bpe) return;
    free(bpe->merges);
    free(bpe->slots);
    free(bpe->token_ranks);
    free(bpe);
}

uint64_t mr_bpe_hash(const mr_bpe *bpe, uint64_t seed) {
    if (bpe->token_ranks) return mr_hash(seed, bpe->token_ranks, (size_t)bpe->vocab->size * sizeof(uint32_t));
    return mr_hash(seed, bpe->merges, bpe->n_merges * sizeof *bpe->merges);
}

/* ---- Encoding ----
 * The word is a linked list of symbols, each at the place of its first byte. A heap holds each pair that
 * can merge, as its rank and then its left symbol's place. An entry stays there when a neighbour changes,
 * and is checked when it comes out. */

enum { NONE = -1 };

typedef struct mr_bpe_symbol {
    int32_t token;
    int32_t previous, next; /* NONE before the first, and the word's size after the last */
    int32_t merged;         /* what it makes with the next, or MR_NO_TOKEN */
    uint32_t rank;          /* of that merge */
} symbol;

static void heap_push(mr_bpe_scratch *scratch, uint64_t entry) {
    size_t at = scratch->heap_size++;
    uint64_t *heap = mr_grow(scratch->heap, &scratch->heap_capacity, scratch->heap_size, sizeof *heap);
    for (; at > 0 && heap[(at - 1) / 2] > entry; at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
    scratch->heap = heap;
}

static uint64_t heap_pop(mr_bpe_scratch *scratch) {
    uint64_t *heap = scratch->heap;
    size_t size = --scratch->heap_size, at = 0;
    uint64_t least = heap[0], last = heap[size];
    for (size_t child = 1; child < size; at = child, child = 2 * child + 1) {
        if (child + 1 < size && heap[child + 1] < heap[child]) child++;
        if (last <= heap[child]) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return least;
}

static void offer_pair(const mr_bpe *bpe, mr_str word, mr_bpe_scratch *scratch, int32_t at) {
    if (at == NONE) return;
    symbol *left = &scratch->symbols[at];
    left->merged = MR_NO_TOKEN;
    if ((size_t)left->next == word.size) return;
    const symbol *right = &scratch->symbols[left->next];
    if (bpe->token_ranks) {
        left->merged = find_ordinary(bpe->vocab, (mr_str){word.data + at, (size_t)(right->next - at)});
        if (left->merged == MR_NO_TOKEN) return;
        left->rank = bpe->token_ranks[left->merged];
    } else {
        int32_t slot = *find_slot(bpe, left->token, right->token);
        if (slot == 0) return;
        left->rank = (uint32_t)slot - 1;
        left->merged = bpe->merges[left->rank].result;
    }
    heap_push(scratch, (uint64_t)left->rank << 32 | (uint64_t)at);
}

static void merge_least(const mr_bpe *bpe, mr_str word, mr_bpe_scratch *scratch) {
    uint64_t entry = heap_pop(scratch);
    int32_t at = (int32_t)(uint32_t)entry;
    symbol *left = &scratch->symbols[at];
    if (left->merged == MR_NO_TOKEN || left->rank != entry >> 32) return;

    symbol *right = &scratch->symbols[left->next];
    left->token = left->merged;
    left->next = right->next;
    right->merged = MR_NO_TOKEN;
    if ((size_t)right->next < word.size) scratch->symbols[right->next].previous = at;
    offer_pair(bpe, word, scratch, left->previous);
    offer_pair(bpe, word, scratch, at);
}

/* The token that the word's byte `at` starts as, and in *size the bytes that it covers. */
static int32_t first_token(const mr_bpe *bpe, mr_str word, size_t at, size_t *size) {
    uint8_t byte = (uint8_t)word.data[at];
    *size = bpe->vocab->kind == MR_SENTENCEPIECE ? (size_t)utf8proc_utf8class[byte] : 1;
    int32_t token = *size > 1 ? find_ordinary(bpe->vocab, (mr_str){word.data + at, *size}) : MR_NO_TOKEN;
    if (token != MR_NO_TOKEN) return token;
    *size = 1;
    return bpe->byte_tokens[byte];
}

int mr_bpe_encode(const mr_bpe *bpe, mr_str word, mr_bpe_scratch *scratch, mr_tokens *out) {
    symbol *symbols = mr_grow(scratch->symbols, &scratch->symbol_capacity, word.size, sizeof *symbols);
    scratch->symbols = symbols;
    int left_out = -1;
    int32_t end = (int32_t)word.size, first = end, last = NONE;
    for (size_t at = 0, size = 0; at < word.size; at += size) {
        int32_t token = first_token(bpe, word, at, &size);
        if (token == MR_NO_TOKEN) {
            left_out = (uint8_t)word.data[at];
            continue;
        }
        symbols[at] = (symbol){.token = token, .previous = last, .next = end};
        *(last == NONE ? &first : &symbols[last].next) = (int32_t)at;
        last = (int32_t)at;
    }
    for (int32_t at = first; at != end; at = symbols[at].next) offer_pair(bpe, word, scratch, at);
    while (scratch->heap_size > 0) merge_least(bpe, word, scratch);
    for (int32_t at = first; at != end; at = symbols[at].next) mr_tokens_add(out, symbols[at].token);
    return left_out;
}

void mr_bpe_scratch_free(mr_bpe_scratch *scratch) {
    free(scratch->symbols);
    free(scratch->heap);
    *scratch = (mr_bpe_scratch){0};
}
