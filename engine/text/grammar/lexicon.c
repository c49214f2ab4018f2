#include "engine/text/grammar/lexicon.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"

enum { WORD_BITS = 64 };

/* A trie's nodes are in the order of a walk: each is followed by those below it. */
typedef struct {
    int32_t token; /* that ends here, or MR_NO_TOKEN */
    uint32_t next; /* the first node that is not below this one */
    uint32_t depth;
    uint8_t byte;
} node;

typedef struct {
    node *nodes;
    size_t count, capacity;
} trie;

typedef struct {
    mr_str bytes;
    int32_t token;
    uint32_t n_characters; /* 0 unless it is plain */
} entry;

struct mr_lexicon {
    int32_t size;
    size_t n_words, longest_bytes;
    trie plain, others;
    uint64_t *plain_bits;
    entry *entries; /* the longest plain token first, and then one that is not plain */
    mr_tokens ends;
};

static void set_bit(uint64_t *bits, int32_t token) {
    bits[token / WORD_BITS] |= UINT64_C(1) << (token % WORD_BITS);
}

/* Added tokens in brackets, such as </think>, mean more than their text. */
static bool is_text(const mr_vocab *vocab, int32_t token) {
    mr_str bytes = mr_vocab_bytes(vocab, token);
    if (bytes.size == 0) return false;
    if (vocab->types[token] == MR_TOKEN_ADDED) return bytes.data[0] != '<' && bytes.data[0] != '[';
    return vocab->types[token] == MR_TOKEN_NORMAL || vocab->types[token] == MR_TOKEN_BYTE;
}

static uint32_t count_if_plain(mr_str bytes) {
    const uint32_t room = MR_UNBOUNDED - 1;
    mr_string string = {.room = room};
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i] == '\\' || !mr_string_step(&string, (uint8_t)bytes.data[i])) return 0;
    }
    return string.within ? 0 : room - string.room;
}

static int compare_bytes(const void *left, const void *right) {
    mr_str a = ((const entry *)left)->bytes, b = ((const entry *)right)->bytes;
    int order = memcmp(a.data, b.data, MR_MIN(a.size, b.size));
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static int compare_lengths(const void *left, const void *right) {
    uint32_t a = ((const entry *)left)->n_characters, b = ((const entry *)right)->n_characters;
    return (a < b) - (a > b);
}

/* From entries in the order of their bytes. Two tokens that spell the same each get a last node. */
static trie build_trie(const entry *entries, size_t count, bool of_plain, size_t longest_bytes) {
    trie built = {0};
    size_t *path = mr_alloc(longest_bytes + 1, sizeof *path), depth = 0;
    for (const entry *e = entries; e < entries + count; e++) {
        if ((e->n_characters > 0) != of_plain) continue;
        size_t shared = 0;
        while (shared < depth && shared + 1 < e->bytes.size &&
               built.nodes[path[shared]].byte == (uint8_t)e->bytes.data[shared])
            shared++;
        built.nodes = mr_grow(built.nodes, &built.capacity, built.count + e->bytes.size, sizeof(node));
        for (depth = shared; depth < e->bytes.size; depth++) {
            path[depth] = built.count;
            built.nodes[built.count++] =
                (node){MR_NO_TOKEN, 0, (uint32_t)depth, (uint8_t)e->bytes.data[depth]};
        }
        built.nodes[built.count - 1].token = e->token;
        for (size_t i = 0; i < depth; i++) built.nodes[path[i]].next = (uint32_t)built.count;
    }
    free(path);
    return built;
}

mr_lexicon *mr_lexicon_create(const mr_tokenizer *tokenizer) {
    const mr_vocab *vocab = mr_tokenizer_vocab(tokenizer);
    mr_lexicon *lexicon = mr_alloc(1, sizeof *lexicon);
    lexicon->size = vocab->size;
    lexicon->n_words = MR_CEIL_DIV((size_t)vocab->size, WORD_BITS);
    lexicon->plain_bits = mr_alloc(lexicon->n_words, sizeof(uint64_t));
    lexicon->entries = mr_alloc((size_t)vocab->size + 1, sizeof(entry));
    size_t count = 0;
    for (int32_t token = 0; token < vocab->size; token++) {
        if (mr_tokenizer_ends_generation(tokenizer, token)) {
            mr_tokens_add(&lexicon->ends, token);
        } else if (is_text(vocab, token)) {
            mr_str bytes = mr_vocab_bytes(vocab, token);
            lexicon->entries[count] = (entry){bytes, token, count_if_plain(bytes)};
            if (lexicon->entries[count++].n_characters) set_bit(lexicon->plain_bits, token);
            lexicon->longest_bytes = MR_MAX(lexicon->longest_bytes, bytes.size);
        }
    }
    qsort(lexicon->entries, count, sizeof(entry), compare_bytes);
    lexicon->plain = build_trie(lexicon->entries, count, true, lexicon->longest_bytes);
    lexicon->others = build_trie(lexicon->entries, count, false, lexicon->longest_bytes);
    qsort(lexicon->entries, count, sizeof(entry), compare_lengths);
    return lexicon;
}

void mr_lexicon_destroy(mr_lexicon *lexicon) {
    if (!lexicon) return;
    free(lexicon->plain.nodes);
    free(lexicon->others.nodes);
    free(lexicon->plain_bits);
    free(lexicon->entries);
    free(lexicon->ends.ids);
    free(lexicon);
}

static void allow_plain(const mr_lexicon *lexicon, uint32_t room, uint64_t *allowed) {
    if (room == 0) {
        memset(allowed, 0, lexicon->n_words * sizeof *allowed);
        return;
    }
    memcpy(allowed, lexicon->plain_bits, lexicon->n_words * sizeof *allowed);
    for (const entry *e = lexicon->entries; e->n_characters > room; e++)
        allowed[e->token / WORD_BITS] &= ~(UINT64_C(1) << (e->token % WORD_BITS));
}

static void walk(const trie *tokens, mr_matcher *matcher, mr_place from, const mr_token_search *search) {
    mr_place *places = search->places;
    places[0] = from;
    for (size_t i = 0; from.end > from.first && i < tokens->count;) {
        const node *at = &tokens->nodes[i];
        if (mr_matcher_step(matcher, places[at->depth], at->byte, &places[at->depth + 1])) {
            if (at->token != MR_NO_TOKEN) set_bit(search->allowed, at->token);
            i++;
        } else {
            i = at->next;
        }
    }
}

/* Most words allow nearly all of their tokens, or none. */
static bool apply(const mr_lexicon *lexicon, const uint64_t *allowed, float *logits) {
    uint64_t any = 0;
    for (size_t word = 0; word < lexicon->n_words; word++, logits += WORD_BITS) {
        size_t count = MR_MIN((size_t)lexicon->size - word * WORD_BITS, WORD_BITS);
        any |= allowed[word];
        if (allowed[word] == 0 && count == WORD_BITS) {
            for (size_t i = 0; i < WORD_BITS; i++) logits[i] = -INFINITY;
            continue;
        }
        for (uint64_t refused = ~allowed[word] & (UINT64_MAX >> (WORD_BITS - count)); refused;
             refused &= refused - 1)
            logits[__builtin_ctzll(refused)] = -INFINITY;
    }
    return any != 0;
}

bool mr_lexicon_mask(const mr_lexicon *lexicon, mr_matcher *matcher, mr_token_search *search, float *logits) {
    if (!search->allowed) {
        *search = (mr_token_search){mr_alloc(lexicon->n_words, sizeof(uint64_t)),
                                    mr_alloc(lexicon->longest_bytes + 1, sizeof(mr_place))};
    }
    mr_place others;
    allow_plain(lexicon, mr_matcher_free_room(matcher, &others), search->allowed);
    walk(&lexicon->plain, matcher, others, search);
    walk(&lexicon->others, matcher, matcher->here, search);
    for (size_t i = 0; i < lexicon->ends.count && mr_matcher_is_whole(matcher); i++)
        set_bit(search->allowed, lexicon->ends.ids[i]);
    return apply(lexicon, search->allowed, logits);
}
