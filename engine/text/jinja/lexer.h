/* A template's source as tokens, with comments dropped and white space control applied: `-` and `+`
 * markers, trim_blocks and lstrip_blocks. */
#pragma once

#include "engine/text/jinja/value.h"

typedef enum {
    MRJ_TOKEN_TEXT,
    MRJ_TOKEN_OUTPUT, /* {{ */
    MRJ_TOKEN_TAG,    /* {% */
    MRJ_TOKEN_CLOSE,  /* }} or %} */
    MRJ_TOKEN_NAME,
    MRJ_TOKEN_SYMBOL,
    MRJ_TOKEN_STRING,
    MRJ_TOKEN_NUMBER,
    MRJ_TOKEN_END,
} mrj_token_kind;

typedef struct mrj_token {
    mrj_token_kind kind;
    int line;
    mr_str spelling;
    mrj_value value; /* a literal's, and else the spelling */
    const struct mrj_token *next;
} mrj_token;

/* A list that ends with MRJ_TOKEN_END. It keeps nothing of `source`, which is valid UTF-8. */
const mrj_token *mrj_lex(mrj_run *run, mr_str source);
