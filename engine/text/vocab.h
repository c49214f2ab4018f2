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
    MR_TOKEN_BYTE = 6,   /* SentencePiece's <0x0A>, for a character that has no token */
} mr_token_type;

/* A kind of tokenizer, each with its own way to write normal tokens in a file. In memory all tokens are the
 * bytes that they stand for. */
typedef enum {
    MR_BYTE_LEVEL,    /* each byte is a printable character */
    MR_SENTENCEPIECE, /* each space is U+2581 */
    MR_WORDPIECE,     /* U+2581 starts a word, and stands for a space */
} mr_vocab_kind;

/* Starts as {0}; release `ids` with free(). */
typedef struct {
    int32_t *ids;
    size_t count, capacity;
} mr_tokens;

void mr_tokens_add(mr_tokens *tokens, int32_t id);

typedef struct {
    mr_vocab_kind kind;
    int32_t size;
    uint8_t *types;
    mr_buf bytes;     /* of all tokens, in order */
    uint32_t *starts; /* size + 1 places in `bytes` */
    uint32_t *slots;  /* a hash table of id + 1, with some bits of the hash above it */
    size_t slot_mask;
    int32_t byte_tokens[UINT8_MAX + 1]; /* those of type MR_TOKEN_BYTE, or MR_NO_TOKEN */
} mr_vocab;

/* `tokens` are as in a GGUF file. `types` may be NULL, for all normal. Call mr_vocab_free after a failure
 * too. */
bool mr_vocab_init(mr_vocab *vocab, mr_vocab_kind kind, const mr_str *tokens, const int32_t *types,
                   size_t count, mr_error *err);
void mr_vocab_free(mr_vocab *vocab);

static inline mr_str mr_vocab_bytes(const mr_vocab *vocab, int32_t id) {
    return (mr_str){vocab->bytes.data + vocab->starts[id], vocab->starts[id + 1] - vocab->starts[id]};
}

/* A normal token if there is one, else an added or control token, else MR_NO_TOKEN. */
int32_t mr_vocab_find(const mr_vocab *vocab, mr_str bytes);

/* The same for up to MR_VOCAB_BATCH at once, which is faster: their waits for memory overlap. */
#define MR_VOCAB_BATCH 48
void mr_vocab_find_batch(const mr_vocab *vocab, const mr_str *bytes, size_t count, int32_t *ids);

/* Appends the bytes that a normal token stands for, given its `text` in a file. False, with nothing
 * appended, if no text can lead to a token that is written so. */
bool mr_vocab_decode(mr_vocab_kind kind, mr_buf *out, mr_str text);

/* Appends `text` with a space for each U+2581. SentencePiece does not tell them apart. */
void mr_vocab_add_unescaped(mr_buf *out, mr_str text);

/* One less than the size of a hash table for `count` entries, which leaves it at most half full. */
size_t mr_vocab_slot_mask(size_t count);
