#include "engine/text/wordpiece.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/text/unicode.h"

/* BERT's own rule: a longer word is unknown. It also keeps the search for tokens linear in the text. */
enum { LONGEST_WORD_CHARS = 100 };

mr_wordpiece mr_wordpiece_of(const mr_vocab *vocab, int32_t unknown, bool lowercase, bool strip_accents) {
    size_t longest = 0;
    for (int32_t id = 0; id < vocab->size; id++) longest = MR_MAX(longest, mr_vocab_bytes(vocab, id).size);
    return (mr_wordpiece){vocab, longest, unknown, lowercase, strip_accents};
}

/* ---- Normalizing ---- */

static void clean(mr_buf *out, mr_str text) {
    for (size_t at = 0; at < text.size;) {
        int32_t code = mr_unicode_next(text, &at);
        if (mr_unicode_is(code, MR_CHARS_BERT_DROPPED)) continue;
        bool stands_alone = mr_unicode_is(code, MR_CHARS_BERT_IDEOGRAPH);
        if (stands_alone) mr_buf_add_byte(out, ' ');
        mr_unicode_add(out, code);
        if (stands_alone) mr_buf_add_byte(out, ' ');
    }
}

static void fold(const mr_wordpiece *wordpiece, mr_buf *out, mr_str text) {
    mr_buf decomposed = {0};
    if (wordpiece->strip_accents) {
        mr_unicode_nfd(&decomposed, text);
        text = mr_buf_str(&decomposed);
    }
    for (size_t at = 0; at < text.size;) {
        int32_t code = mr_unicode_next(text, &at);
        if (wordpiece->strip_accents && mr_unicode_is(code, MR_CHARS_BERT_ACCENT)) continue;
        (wordpiece->lowercase ? mr_unicode_add_lower : mr_unicode_add)(out, code);
    }
    mr_buf_free(&decomposed);
}

/* ---- Words ---- */

typedef struct {
    mr_buf bytes; /* a space, as in the tokens that start a word, and then its characters */
    size_t n_chars;
} word;

/* The longest token at *at, which it moves past. */
static int32_t take_token(const mr_wordpiece *wordpiece, mr_str text, size_t *at) {
    size_t end = mr_utf8_floor(text, MR_MIN(text.size, *at + wordpiece->longest_bytes));
    for (; end > *at; end = mr_utf8_floor(text, end - 1)) {
        int32_t id = mr_vocab_find(wordpiece->vocab, (mr_str){text.data + *at, end - *at});
        if (id == MR_NO_TOKEN || wordpiece->vocab->types[id] != MR_TOKEN_NORMAL) continue;
        *at = end;
        return id;
    }
    return MR_NO_TOKEN;
}

static void end_word(const mr_wordpiece *wordpiece, word *current, mr_tokens *out) {
    if (current->n_chars == 0) return;
    size_t first = out->count;
    bool known = current->n_chars <= LONGEST_WORD_CHARS;
    for (size_t at = 0; known && at < current->bytes.size;) {
        int32_t id = take_token(wordpiece, mr_buf_str(&current->bytes), &at);
        known = id != MR_NO_TOKEN;
        mr_tokens_add(out, id);
    }
    if (!known) {
        out->count = first;
        mr_tokens_add(out, wordpiece->unknown);
    }
    mr_buf_truncate(&current->bytes, 1);
    current->n_chars = 0;
}

static void encode_words(const mr_wordpiece *wordpiece, mr_str text, mr_tokens *out) {
    word current = {0};
    mr_buf_add_byte(&current.bytes, ' ');
    for (size_t at = 0; at < text.size;) {
        int32_t code = mr_unicode_next(text, &at);
        bool is_space = mr_unicode_is(code, MR_CHARS_SPACE);
        bool stands_alone = mr_unicode_is(code, MR_CHARS_BERT_PUNCTUATION);
        if (is_space || stands_alone) end_word(wordpiece, &current, out);
        if (is_space) continue;
        mr_unicode_add(&current.bytes, code);
        current.n_chars++;
        if (stands_alone) end_word(wordpiece, &current, out);
    }
    end_word(wordpiece, &current, out);
    mr_buf_free(&current.bytes);
}

void mr_wordpiece_encode(const mr_wordpiece *wordpiece, mr_str text, mr_tokens *out) {
    mr_buf cleaned = {0}, folded = {0};
    clean(&cleaned, text);
    fold(wordpiece, &folded, mr_buf_str(&cleaned));
    encode_words(wordpiece, mr_buf_str(&folded), out);
    mr_buf_free(&cleaned);
    mr_buf_free(&folded);
}
