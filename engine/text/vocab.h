/* The tokens of a vocabulary: what each spells, and which one spells some bytes. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

#define MR_NO_TOKEN (-1)

/* GGUF's numbers. */
typedef enum {
    MR_TOKEN_NORMAL = 1,
    MR_TOKEN_UNKNOWN = 2, /* read as MR_TOKEN_CONTROL */
    MR_TOKEN_CONTROL = 3,
    MR_TOKEN_ADDED = 4,  /* ordinary text that is cut out before splitting, such as <think> */
    MR_TOKEN_UNUSED = 5, /* fills a gap, and spells nothing */
    MR_TOKEN_BYTE = 6,   /* read as MR_TOKEN_NORMAL */
} mr_token_type;

/* Starts as {0}; release `ids` with free(). */
typedef struct {
    int32_t *ids;
    size_t count, capacity;
} mr_tokens;

void mr_tokens_add(mr_tokens *tokens, int32_t id);

typedef struct {
    int32_t size;
    uint8_t *types;
    mr_buf bytes;     /* of all tokens, in order */
    uint32_t *starts; /* size + 1 places in `bytes` */
    uint32_t *slots;  /* a hash table of id + 1, with some bits of the hash above it */
    size_t slot_mask;
} mr_vocab;

/* Normal tokens are written in byte-level BPE's alphabet, and the others as they are. `types` may be
 * NULL, for all normal. Call mr_vocab_free after a failure too. */
bool mr_vocab_init(mr_vocab *vocab, const mr_str *tokens, const int32_t *types, size_t count, mr_error *err);
void mr_vocab_free(mr_vocab *vocab);

static inline mr_str mr_vocab_bytes(const mr_vocab *vocab, int32_t id) {
    return (mr_str){vocab->bytes.data + vocab->starts[id], vocab->starts[id + 1] - vocab->starts[id]};
}

/* A normal token if there is one, else one of another type, else MR_NO_TOKEN. */
int32_t mr_vocab_find(const mr_vocab *vocab, mr_str bytes);

/* The same for up to MR_VOCAB_BATCH at once, which is faster: their waits for memory overlap. */
#define MR_VOCAB_BATCH 48
void mr_vocab_find_batch(const mr_vocab *vocab, const mr_str *bytes, size_t count, int32_t *ids);

/* Appends the bytes that `text` stands for in byte-level BPE's alphabet, where each byte is a printable
 * character. False, with nothing appended, if `text` has another character. */
bool mr_vocab_decode(mr_buf *out, mr_str text);

/* One less than the size of a hash table for `count` entries, which leaves it at most half full. */
size_t mr_vocab_slot_mask(size_t count);
