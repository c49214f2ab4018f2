#include "engine/truncate.h"

#include <string.h>

#include "base/alloc.h"

enum {
    MIN_STRETCH = 24,    /* a template's own words, such as a role's name, are at the ends of a stretch */
    MAX_TAIL = 128,      /* room for a question after a row */
    MAX_CONTINUATION = 3 /* bytes of one character, and so tokens that begin with one */
};

static bool is_control(const mr_vocab *vocab, int32_t token) {
    return vocab->types[token] == MR_TOKEN_CONTROL;
}

static bool continues_character(const mr_vocab *vocab, int32_t token) {
    mr_str bytes = mr_vocab_bytes(vocab, token);
    return bytes.size > 0 && (bytes.data[0] & 0xC0) == 0x80;
}

/* Moves a cut, which comes before ids[at], by steps of `way` until it splits no character. */
static size_t settle_cut(const mr_vocab *vocab, const int32_t *ids, size_t at, int way) {
    for (int i = 0; i < MAX_CONTINUATION && continues_character(vocab, ids[at]); i++) at += (size_t)way;
    return at;
}

void mr_truncate_end(const mr_vocab *vocab, mr_tokens *tokens, size_t room) {
    const int32_t last = tokens->ids[tokens->count - 1];
    const bool keeps_last = room > 1 && is_control(vocab, last);
    size_t count = room - keeps_last;
    if (count > MAX_CONTINUATION) count = settle_cut(vocab, tokens->ids, count, -1);
    if (keeps_last) tokens->ids[count++] = last;
    tokens->count = count;
}

/* A control token counts as a stretch of its own. */
static size_t stretch_at(const mr_vocab *vocab, const mr_tokens *tokens, size_t start) {
    size_t end = start;
    while (end < tokens->count && !is_control(vocab, tokens->ids[end])) end++;
    return MR_MAX(end - start, 1);
}

static size_t count_if_capped(const mr_vocab *vocab, const mr_tokens *tokens, size_t cap) {
    size_t count = 0;
    for (size_t at = 0, size; at < tokens->count; at += size) {
        size = stretch_at(vocab, tokens, at);
        count += MR_MIN(size, cap);
    }
    return count;
}

/* Those that start from `from` on, and before `to`. */
static void cap_stretches(const mr_vocab *vocab, mr_tokens *tokens, size_t from, size_t to, size_t cap) {
    int32_t *ids = tokens->ids;
    size_t kept = 0;
    for (size_t at = 0, end; at < tokens->count; at = end) {
        end = at + stretch_at(vocab, tokens, at);
        size_t head_end = end, tail = end;
        if (at >= from && at < to && end - at > cap) {
            const size_t n_tail = MR_MIN(cap / 2, MAX_TAIL);
            head_end = settle_cut(vocab, ids, at + cap - n_tail, -1);
            tail = settle_cut(vocab, ids, end - n_tail, 1);
        }
        memmove(ids + kept, ids + at, (head_end - at) * sizeof *ids);
        kept += head_end - at;
        memmove(ids + kept, ids + tail, (end - tail) * sizeof *ids);
        kept += end - tail;
    }
    tokens->count = kept;
}

static bool cut_one(const mr_vocab *vocab, mr_tokens *tokens, size_t excess) {
    size_t from = 0, cap = 0;
    for (size_t at = 0, size; at < tokens->count; at += size) {
        size = stretch_at(vocab, tokens, at);
        if (size < excess + MIN_STRETCH) continue;
        from = at;
        cap = size - excess;
    }
    if (cap) cap_stretches(vocab, tokens, from, from + 1, cap);
    return cap > 0;
}

bool mr_truncate_middles(const mr_vocab *vocab, mr_tokens *tokens, size_t room) {
    if (cut_one(vocab, tokens, tokens->count - room)) return true;
    size_t fits = MIN_STRETCH, too_long = room + 1;
    if (count_if_capped(vocab, tokens, fits) > room) return false;
    while (too_long - fits > 1) {
        const size_t cap = fits + (too_long - fits) / 2;
        *(count_if_capped(vocab, tokens, cap) <= room ? &fits : &too_long) = cap;
    }
    cap_stretches(vocab, tokens, 0, tokens->count, fits);
    return true;
}
