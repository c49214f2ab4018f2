/* Text to token ids, exactly as Hugging Face's `tokenizers` gives them. Control and added tokens are cut out
 * first (specials.h), and each piece between them goes one of three ways:
 *
 *     byte-level BPE    normalize, and split into words (splitter.h) -> merge each word (bpe.h)
 *     SentencePiece     put a space first -> merge the whole piece (bpe.h)
 *     WordPiece         normalize, split, and take the longest tokens (wordpiece.h)
 *
 * Time is near linear in the text. Any number of threads may use one tokenizer. */
#pragma once

#include "engine/text/marked.h"
#include "engine/text/vocab.h"

typedef struct mr_tokenizer mr_tokenizer;

typedef enum { MR_ROLE_BOS, MR_ROLE_EOS, MR_ROLE_EOT, MR_ROLE_EOM, MR_TOKEN_ROLES } mr_token_role;

typedef struct {
    int32_t *ids;
    size_t count;
} mr_token_list;

/* GGUF's tokenizer.ggml.* values, as they are in the file. */
typedef struct {
    mr_str model; /* "gpt2" is byte-level BPE, "llama" SentencePiece and "bert" WordPiece */
    const mr_str *tokens;
    size_t n_tokens;
    const int32_t *types; /* mr_token_type; NULL for all normal */
    size_t n_types;
    const mr_str *merges;
    size_t n_merges;
    /* Ids, or MR_NO_TOKEN. Each is a control token, unless it is a normal one in no brackets. WordPiece's BOS
     * and EOS are its [CLS] and [SEP], and are always added. */
    int64_t roles[MR_TOKEN_ROLES];
    bool has_add_bos, add_bos, add_eos;
    mr_token_list strip_left, strip_right; /* added and control tokens that take in white space there */

    /* Byte-level BPE */
    mr_str pre;

    /* SentencePiece */
    const float *scores; /* used if there are no merges */
    size_t n_scores;
    bool add_space_prefix;
    mr_str prepend_scheme; /* "first", "always" or "never"; overrides add_space_prefix */

    /* WordPiece */
    int64_t unknown; /* an id, or MR_NO_TOKEN */
    bool lowercase, strip_accents;
} mr_tokenizer_spec;

enum {
    MR_ENCODE_CONTROLS = 1, /* unmarked text may spell control tokens */
    MR_ENCODE_BOS = 2,      /* begin with BOS if the model wants one, and the text does not begin with it */
    MR_ENCODE_EOS = 4,      /* end with EOS if the model wants one */
};

/* Keeps nothing of `spec`. */
mr_tokenizer *mr_tokenizer_create(const mr_tokenizer_spec *spec, mr_error *err);
void mr_tokenizer_destroy(mr_tokenizer *tokenizer);

/* Appends the ids of `text`. Fails if it is not valid UTF-8, or is too long. `flags` are MR_ENCODE_*. */
bool mr_tokenizer_encode(const mr_tokenizer *tokenizer, mr_marked text, unsigned flags, mr_tokens *out,
                         mr_error *err);

const mr_vocab *mr_tokenizer_vocab(const mr_tokenizer *tokenizer);
int32_t mr_tokenizer_role(const mr_tokenizer *tokenizer, mr_token_role role); /* may be MR_NO_TOKEN */

bool mr_tokenizer_adds_bos(const mr_tokenizer *tokenizer);
/* Whether a space is put before a text, which is then no part of the text that its tokens spell. */
bool mr_tokenizer_adds_space(const mr_tokenizer *tokenizer);

/* True for the end tokens that the file names, and for control tokens that are known to end a turn. */
bool mr_tokenizer_ends_generation(const mr_tokenizer *tokenizer, int32_t token);

/* Of all that decides the functions above. */
uint64_t mr_tokenizer_hash(const mr_tokenizer *tokenizer);
