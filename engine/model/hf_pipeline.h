/* What a tokenizer.json does around its vocabulary. GGUF records all of that as one name, so a name is
 * given only where the normalizer, the splitting and the way of merging are exactly that name's. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    const char *name; /* tokenizer.ggml.pre */
    bool nfc;
    int64_t first_token; /* the id that is put before every text, or -1 */
} mr_hf_pipeline;

bool mr_hf_pipeline_recognize(const json_t *tokenizer, mr_hf_pipeline *pipeline, mr_error *err);
