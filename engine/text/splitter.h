/* A pre-tokenizer: it cuts text into the words that BPE then merges, each alone. */
#pragma once

#include "base/buf.h"

typedef struct mr_splitter mr_splitter;

/* What goes with a pre-tokenizer's name in GGUF, since the file does not record it. */
typedef struct {
    bool nfc;         /* text is normalized first */
    bool whole_words; /* a word that is a token is not merged (Hugging Face's ignore_merges) */
    bool adds_bos;    /* unless the file says otherwise */
} mr_splitter_traits;

/* Fails on a name that is absent or unknown: a near guess would give wrong ids without a sign. */
mr_splitter *mr_splitter_create(mr_str name, mr_error *err);
void mr_splitter_destroy(mr_splitter *splitter);
mr_splitter_traits mr_splitter_traits_of(const mr_splitter *splitter);

/* Calls `on_word` for each word of `text`, which is valid UTF-8. Together the words are the whole text,
 * normalized where the traits say so. */
bool mr_splitter_run(const mr_splitter *splitter, mr_str text, void (*on_word)(void *context, mr_str word),
                     void *context, mr_error *err);
