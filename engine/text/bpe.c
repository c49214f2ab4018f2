#include "engine/text/bpe.h"

#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"

typedef struct {
    int32_t left, right, result;
} merge;

struct mr_bpe {
    int32_t byte_tokens[UINT8_MAX + 1];
    merge *merges; /* a merge's place is its rank */
    size_t n_merges;
    int32_t *slots; /* a hash table of rank + 1, by pair */
    size_t slot_mask;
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
static bool decode_merge(mr_str text, mr_buf *bytes, size_t *middle) {
    const char *space = text.size ? memchr(text.data, ' ', text.size) : NULL;
    if (!space) return false;
    mr_str left = {text.data, (size_t)(space - text.data)};
    if (!mr_vocab_decode(bytes, left)) return false;
    *middle = bytes->size;
    return mr_vocab_decode(bytes, (mr_str){space + 1, text.size - left.size - 1});
}

/* Returns how many it read before a bad one. */
static size_t read_batch(const mr_vocab *vocab, const mr_str *texts, size_t count, mr_buf *bytes,
                         merge *out) {
    size_t starts[BATCH + 1] = {0}, middles[BATCH], decoded = 0;
    mr_buf_truncate(bytes, 0);
    while (decoded < count && decode_merge(texts[decoded], bytes, &middles[decoded]))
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

mr_bpe *mr_bpe_create(const mr_vocab *vocab, const mr_str *merges, size_t n_merges, mr_error *err) {
    if (n_merges > MR_MAX_VOCAB_ENTRIES) {
        mr_error_set(err, MR_BAD_INPUT, "it has %zu merges, but the limit is %d", n_merges,
                     MR_MAX_VOCAB_ENTRIES);
        return NULL;
    }
    mr_bpe *bpe = mr_alloc(1, sizeof *bpe);
    bpe->merges = mr_alloc(n_merges, sizeof *bpe->merges);
    bpe->n_merges = n_merges;
    bpe->slot_mask = mr_vocab_slot_mask(n_merges);
    bpe->slots = mr_alloc(bpe->slot_mask + 1, sizeof *bpe->slots);
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        int32_t id = mr_vocab_find(vocab, (mr_str){&(char){(char)byte}, 1});
        bpe->byte_tokens[byte] = id != MR_NO_TOKEN && vocab->types[id] != MR_TOKEN_CONTROL ? id : MR_NO_TOKEN;
    }
    if (read_merges(bpe, vocab, merges, err)) return bpe;
    mr_bpe_destroy(bpe);
    return NULL;
}

void mr_bpe_destroy(mr_bpe *bpe) {
    if (!bpe) return;
    free(bpe->merges);
    free(bpe->slots);
    free(bpe);
}

uint64_t mr_bpe_hash(const mr_bpe *bpe, uint64_t seed) {
    return mr_hash(seed, bpe->merges, bpe->n_merges * sizeof *bpe->merges);
}

/* ---- Encoding ----
 * The word is a linked list of symbols. A heap holds each pair that can merge, as its rank and then its
 * left symbol's place. An entry stays there when a neighbour changes, and is checked when it comes out. */

enum { NONE = -1 };

typedef struct mr_bpe_symbol {
    int32_t token; /* MR_NO_TOKEN once merged into the symbol before it */
    int32_t previous, next;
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

static void offer_pair(const mr_bpe *bpe, mr_bpe_scratch *scratch, int32_t left) {
    const symbol *symbols = scratch->symbols;
    if (left == NONE || symbols[left].next == NONE) return;
    int32_t slot = *find_slot(bpe, symbols[left].token, symbols[symbols[left].next].token);
    if (slot) heap_push(scratch, (uint64_t)(slot - 1) << 32 | (uint64_t)left);
}

static void merge_least(const mr_bpe *bpe, mr_bpe_scratch *scratch) {
    uint64_t entry = heap_pop(scratch);
    const merge *rule = &bpe->merges[entry >> 32];
    int32_t at = (int32_t)(uint32_t)entry;
    symbol *left = &scratch->symbols[at];
    if (left->token != rule->left || left->next == NONE) return;
    symbol *right = &scratch->symbols[left->next];
    if (right->token != rule->right) return;

    left->token = rule->result;
    left->next = right->next;
    right->token = MR_NO_TOKEN;
    if (right->next != NONE) scratch->symbols[right->next].previous = at;
    offer_pair(bpe, scratch, left->previous);
    offer_pair(bpe, scratch, at);
}

int mr_bpe_encode(const mr_bpe *bpe, mr_str word, mr_bpe_scratch *scratch, mr_tokens *out) {
    symbol *symbols = mr_grow(scratch->symbols, &scratch->symbol_capacity, word.size, sizeof *symbols);
    scratch->symbols = symbols;
    int left_out = -1;
    int32_t count = 0;
    for (size_t i = 0; i < word.size; i++) {
        int32_t token = bpe->byte_tokens[(uint8_t)word.data[i]];
        if (token == MR_NO_TOKEN) {
            left_out = (uint8_t)word.data[i];
        } else {
            symbols[count] = (symbol){token, count - 1, count + 1};
            count++;
        }
    }
    if (count == 0) return left_out;
    symbols[count - 1].next = NONE;

    for (int32_t at = 0; at < count; at++) offer_pair(bpe, scratch, at);
    while (scratch->heap_size > 0) merge_least(bpe, scratch);
    for (int32_t at = 0; at != NONE; at = symbols[at].next) mr_tokens_add(out, symbols[at].token);
    return left_out;
}

void mr_bpe_scratch_free(mr_bpe_scratch *scratch) {
    free(scratch->symbols);
    free(scratch->heap);
    *scratch = (mr_bpe_scratch){0};
}
