/* Unicode as Hugging Face's `tokenizers` knows it: its regular expressions follow Unicode 16, its test for
 * digits Unicode 17, and its normalizer Unicode 9. The tables are our own because the system's differ
 * from one host to the next, and token ids must not. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

typedef enum {
    MR_CHAR_OTHER,
    MR_CHAR_LETTER,      /* \p{L} */
    MR_CHAR_NUMBER,      /* \p{N} */
    MR_CHAR_OTHER_DIGIT, /* a digit, but too new for \p{N} */
    MR_CHAR_SPACE,       /* \s */
} mr_char_class;

/* For characters beyond ASCII. */
mr_char_class mr_unicode_class(int32_t code);

typedef enum {
    MR_CHARS_SPACE, /* \s */
    MR_CHARS_UPPER, /* \p{Lu} and \p{Lt} */
    MR_CHARS_LOWER, /* \p{Ll} */
    MR_CHARS_MARK,  /* \p{M} */
    /* What BERT's steps drop, set apart, strip and split at. */
    MR_CHARS_BERT_DROPPED,
    MR_CHARS_BERT_IDEOGRAPH,
    MR_CHARS_BERT_ACCENT,
    MR_CHARS_BERT_PUNCTUATION,
} mr_char_set;

/* For any character. */
bool mr_unicode_is(int32_t code, mr_char_set set);

/* Returns the character at *at, and moves past it. `text` is valid UTF-8. */
int32_t mr_unicode_next(mr_str text, size_t *at);

/* Each appends a character: as it is, or in lower case whatever its neighbours. */
void mr_unicode_add(mr_buf *out, int32_t code);
void mr_unicode_add_lower(mr_buf *out, int32_t code);

/* Each appends a normal form of `text`, which is valid UTF-8, in near linear time. */
void mr_unicode_nfc(mr_buf *out, mr_str text);
void mr_unicode_nfd(mr_buf *out, mr_str text);
