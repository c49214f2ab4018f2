/* The tokens and merges of a tokenizer.json, as GGUF's arrays. */
#pragma once

#include "engine/model/gguf_writer.h"
#include "engine/model/hf_pipeline.h"

typedef struct {
    const json_t *model; /* tokenizer.json's */
    mr_hf_pipeline pipeline;
    int n_tokens;
    mr_str *tokens; /* by id, as tokenizer.json spells them; absent in a gap */
    int32_t *types;
    uint8_t *strips;
} mr_hf_vocabulary;

/* `tokenizer` must outlive it. Added tokens from `n_tokens` up, which the model has no embedding for, are
 * left out with a warning. Call mr_hf_vocabulary_free after a failure too. */
bool mr_hf_vocabulary_read(mr_hf_vocabulary *vocabulary, const json_t *tokenizer, int n_tokens,
                           mr_error *err);
void mr_hf_vocabulary_free(mr_hf_vocabulary *vocabulary);

/* Takes an entry of added_tokens, or of added_tokens_decoder. */
bool mr_hf_vocabulary_add(mr_hf_vocabulary *vocabulary, const json_t *id, const json_t *token, mr_error *err);

bool mr_hf_vocabulary_put(const mr_hf_vocabulary *vocabulary, mr_gguf_writer *writer, mr_error *err);
