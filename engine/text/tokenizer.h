/* Text to token ids, exactly as Hugging Face's `tokenizers` gives them:
 *
 *     text -> cut out control and added tokens -> normalize -> split into words -> merge each word
 *             (specials.h)                        (splitter.h)                     (bpe.h)
 *
 * Time is near linear in the text. Any number of threads may use one tokenizer. */
#pragma once

#include "engine/text/marked.h"
#include "engine/text/vocab.h"

typedef struct mr_tokenizer mr_tokenizer;

typedef enum { MR_ROLE_BOS, MR_ROLE_EOS, MR_ROLE_EOT, MR_ROLE_EOM, MR_TOKEN_ROLES } mr_token_role;

/* GGUF's tokenizer.ggml.* values, as they are in the file. */
typedef struct {
    mr_str model; /* "gpt2" is byte-level BPE */
    mr_str pre;
    const mr_str *tokens;
    size_t n_tokens;
    const int32_t *types; /* mr_token_type; NULL for all normal */
    size_t n_types;
    const mr_str *merges;
    size_t n_merges;
    int64_t roles[MR_TOKEN_ROLES]; /* ids, or MR_NO_TOKEN. Each is a control token, whatever its type. */
    bool has_add_bos, add_bos, add_eos;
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

/* True for the end tokens that the file names, and for control tokens that are known to end a turn. */
bool mr_tokenizer_ends_generation(const mr_tokenizer *tokenizer, int32_t token);

/* Of all that decides the functions above. */
uint64_t mr_tokenizer_hash(const mr_tokenizer *tokenizer);
