/* What a tokenizer.json does around its vocabulary. GGUF records all of that as a name and a few switches, so
 * those are given only where the normalizer, the splitting and the way of merging are exactly theirs. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

typedef enum { MR_HF_BYTE_LEVEL, MR_HF_SENTENCEPIECE, MR_HF_WORDPIECE } mr_hf_tokenizer_kind;

typedef struct {
    mr_hf_tokenizer_kind kind;
    const char *name; /* tokenizer.ggml.pre */
    bool nfc;
    bool adds_space;                 /* SentencePiece's */
    const char *prepend_scheme;      /* NULL unless a Metaspace step adds it */
    int64_t first_token, last_token; /* the ids that are put around every text, or -1 */
} mr_hf_pipeline;

bool mr_hf_pipeline_recognize(const json_t *tokenizer, mr_hf_pipeline *pipeline, mr_error *err);
