#include "engine/text/vocab.h"

#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/utf8.h"

void mr_tokens_add(mr_tokens *tokens, int32_t id) {
    tokens->ids = mr_grow(tokens->ids, &tokens->capacity, tokens->count + 1, sizeof *tokens->ids);
    tokens->ids[tokens->count++] = id;
}

/* Printable Latin-1 stands for itself. Bytes 0 to 32, 127 to 160 and 173 take U+0100 and up, in order. */
static int byte_of(int code) {
    if (code < 0x100) return (code > 32 && code < 127) || (code > 160 && code != 173) ? code : -1;
    int place = code - 0x100;
    if (place <= 32) return place;
    if (place < 67) return place - 33 + 127;
    return place == 67 ? 173 : -1;
}

static bool decode_bytes(mr_buf *out, mr_str text) {
    size_t start = out->size, size = 0;
    char *bytes = mr_buf_extend(out, text.size);
    for (size_t at = 0; at < text.size; at++) {
        int code = (uint8_t)text.data[at];
        if (code >= 0x80) { /* the alphabet needs two bytes at most */
            bool whole = code >= 0xC2 && code < 0xE0 && ++at < text.size && (text.data[at] & 0xC0) == 0x80;
            code = whole ? (code & 0x1F) << 6 | (text.data[at] & 0x3F) : 0;
        }
        int byte = byte_of(code);
        if (byte < 0) {
            mr_buf_truncate(out, start);
            return false;
        }
        bytes[size++] = (char)byte;
    }
    mr_buf_truncate(out, start + size);
    return true;
}

#define ESCAPED_SPACE MR_STR("\u2581")

void mr_vocab_add_unescaped(mr_buf *out, mr_str text) {
    while (text.size > 0) {
        const char *found = memmem(text.data, text.size, ESCAPED_SPACE.data, ESCAPED_SPACE.size);
        size_t before = found ? (size_t)(found - text.data) : text.size;
        mr_buf_add(out, text.data, before);
        if (!found) break;
        mr_buf_add_byte(out, ' ');
        text = (mr_str){found + ESCAPED_SPACE.size, text.size - before - ESCAPED_SPACE.size};
    }
}

bool mr_vocab_decode(mr_vocab_kind kind, mr_buf *out, mr_str text) {
    if (kind == MR_BYTE_LEVEL) return decode_bytes(out, text);
    if (text.size == 0 || memchr(text.data, ' ', text.size) || !mr_utf8_is_valid(text)) return false;
    size_t escaped = text.size;
    if (kind == MR_WORDPIECE) {
        bool starts_word =
            text.size > ESCAPED_SPACE.size && !memcmp(text.data, ESCAPED_SPACE.data, ESCAPED_SPACE.size);
        escaped = starts_word ? ESCAPED_SPACE.size : 0;
    }
    mr_vocab_add_unescaped(out, (mr_str){text.data, escaped});
    mr_buf_add(out, text.data + escaped, text.size - escaped);
    return true;
}

size_t mr_vocab_slot_mask(size_t count) {
    size_t size = 2;
    while (size < 2 * count) size *= 2;
    return size - 1;
}

#define ID_MASK (2U * MR_MAX_VOCAB_ENTRIES - 1)
_Static_assert((ID_MASK & (ID_MASK + 1)) == 0, "the limit must be a power of two");

static uint32_t hash_of(mr_str bytes) {
    return (uint32_t)mr_hash(0, bytes.data, bytes.size);
}

static int32_t id_in(uint32_t slot) {
    return (int32_t)(slot & ID_MASK) - 1;
}

/* The first slot that is empty, or has this hash and these bytes. Absent bytes match any. */
static uint32_t *find_slot(const mr_vocab *vocab, uint32_t hash, mr_str bytes) {
    for (size_t at = hash;; at++) {
        uint32_t *slot = &vocab->slots[at & vocab->slot_mask];
        if (*slot == 0) return slot;
        if ((*slot ^ hash) & ~ID_MASK) continue;
        if (!bytes.data || mr_str_equal(mr_vocab_bytes(vocab, id_in(*slot)), bytes)) return slot;
    }
}

int32_t mr_vocab_find(const mr_vocab *vocab, mr_str bytes) {
    return id_in(*find_slot(vocab, hash_of(bytes), bytes));
}

/* A lookup reads a slot, then a start, then the bytes. Each pass fetches what the next one reads. */
void mr_vocab_find_batch(const mr_vocab *vocab, const mr_str *bytes, size_t count, int32_t *ids) {
    uint32_t hashes[MR_VOCAB_BATCH];
    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_of(bytes[i]);
        __builtin_prefetch(&vocab->slots[hashes[i] & vocab->slot_mask]);
    }
    for (size_t i = 0; i < count; i++) {
        int32_t likely = id_in(*find_slot(vocab, hashes[i], (mr_str){0}));
        ids[i] = MR_MAX(likely, 0);
        __builtin_prefetch(&vocab->starts[ids[i]]);
    }
    for (size_t i = 0; i < count; i++) __builtin_prefetch(vocab->bytes.data + vocab->starts[ids[i]]);
    for (size_t i = 0; i < count; i++) ids[i] = id_in(*find_slot(vocab, hashes[i], bytes[i]));
}

static bool is_fenced(mr_str text, mr_str open, mr_str close) {
    return text.size > open.size + close.size && memcmp(text.data, open.data, open.size) == 0 &&
           memcmp(text.data + text.size - close.size, close.data, close.size) == 0;
}

/* Some models list their markers of turns, such as <｜User｜>, as added or even as normal tokens. */
static bool is_marker(mr_str text) {
    return is_fenced(text, MR_STR("<|"), MR_STR("|>")) || is_fenced(text, MR_STR("<｜"), MR_STR("｜>")) ||
           is_fenced(text, MR_STR("<"), MR_STR("_of_turn>"));
}

/* The byte of a token such as <0x0A>, or -1. */
static int named_byte(mr_str text) {
    if (text.size != MR_STR("<0x00>").size || !is_fenced(text, MR_STR("<0x"), MR_STR(">"))) return -1;
    const char digits[] = {text.data[3], text.data[4], '\0'};
    return strspn(digits, "0123456789ABCDEF") == 2 ? (int)strtol(digits, NULL, 16) : -1;
}

static mr_token_type read_type(mr_vocab_kind kind, int32_t type, mr_str text) {
    bool is_text = type == MR_TOKEN_ADDED || type == MR_TOKEN_NORMAL;
    if (type == MR_TOKEN_UNKNOWN || (is_text && is_marker(text))) return MR_TOKEN_CONTROL;
    if (type != MR_TOKEN_NORMAL && type != MR_TOKEN_BYTE) return (mr_token_type)type;
    return kind == MR_SENTENCEPIECE && named_byte(text) >= 0 ? MR_TOKEN_BYTE : MR_TOKEN_NORMAL;
}

/* Appends the next token's bytes. *findable says whether they lead back to it. */
static bool add_bytes(mr_vocab *vocab, mr_str text, mr_token_type type, bool *findable) {
    *findable = type == MR_TOKEN_ADDED || type == MR_TOKEN_CONTROL;
    if (type == MR_TOKEN_UNUSED) return true;
    if (type == MR_TOKEN_BYTE) {
        vocab->byte_tokens[(uint8_t)named_byte(text)] = vocab->size;
        mr_buf_add_byte(&vocab->bytes, named_byte(text));
    } else if (type == MR_TOKEN_NORMAL && mr_vocab_decode(vocab->kind, &vocab->bytes, text)) {
        *findable = true;
    } else if (!mr_utf8_is_valid(text)) {
        return false;
    } else if (vocab->kind == MR_SENTENCEPIECE && type != MR_TOKEN_CONTROL) {
        mr_vocab_add_unescaped(&vocab->bytes, text);
    } else {
        mr_buf_add_str(&vocab->bytes, text);
    }
    return true;
}

static bool add_token(mr_vocab *vocab, mr_str text, int32_t file_type, mr_error *err) {
    int32_t id = vocab->size;
    if (file_type < MR_TOKEN_NORMAL || file_type > MR_TOKEN_BYTE) {
        return mr_fail(err, MR_BAD_INPUT, "token %d has the unknown type %d", id, file_type);
    }
    mr_token_type type = read_type(vocab->kind, file_type, text);
    bool findable = false;
    if (!add_bytes(vocab, text, type, &findable))
        return mr_fail(err, MR_BAD_INPUT, "token %d is not valid UTF-8", id);
    if (vocab->bytes.size - vocab->starts[id] > MR_MAX_TOKEN_BYTES) {
        return mr_fail(err, MR_BAD_INPUT, "token %d is longer than the limit of %d bytes", id,
                       MR_MAX_TOKEN_BYTES);
    }
    vocab->types[id] = (uint8_t)type;
    vocab->starts[++vocab->size] = (uint32_t)vocab->bytes.size;
    if (findable) {
        mr_str bytes = mr_vocab_bytes(vocab, id);
        uint32_t hash = hash_of(bytes), *slot = find_slot(vocab, hash, bytes);
        if (*slot == 0 || vocab->types[id_in(*slot)] != MR_TOKEN_NORMAL)
            *slot = (hash & ~ID_MASK) | (uint32_t)(id + 1);
    }
    return true;
}

bool mr_vocab_init(mr_vocab *vocab, mr_vocab_kind kind, const mr_str *tokens, const int32_t *types,
                   size_t count, mr_error *err) {
    *vocab = (mr_vocab){.kind = kind};
    for (int byte = 0; byte <= UINT8_MAX; byte++) vocab->byte_tokens[byte] = MR_NO_TOKEN;
    if (count == 0 || count > MR_MAX_VOCAB_ENTRIES) {
        return mr_fail(err, MR_BAD_INPUT, "it has %zu tokens, but needs from 1 to %d", count,
                       MR_MAX_VOCAB_ENTRIES);
    }
    vocab->types = mr_alloc(count, sizeof *vocab->types);
    vocab->starts = mr_alloc(count + 1, sizeof *vocab->starts);
    vocab->slot_mask = mr_vocab_slot_mask(count);
    vocab->slots = mr_alloc(vocab->slot_mask + 1, sizeof *vocab->slots);
    mr_buf_extend(&vocab->bytes, 0); /* so that no token's bytes are absent */
    for (size_t i = 0; i < count; i++) {
        if (!add_token(vocab, tokens[i], types ? types[i] : MR_TOKEN_NORMAL, err)) return false;
    }
    return true;
}

void mr_vocab_free(mr_vocab *vocab) {
    free(vocab->types);
    free(vocab->starts);
    free(vocab->slots);
    mr_buf_free(&vocab->bytes);
    *vocab = (mr_vocab){0};
}
