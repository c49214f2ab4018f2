#include "engine/text/specials.h"

#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/utf8.h"
#include "engine/text/unicode.h"

typedef struct {
    mr_str text;
    int32_t token;
    bool is_control;
} special;

struct mr_specials {
    special *sorted; /* by text, so those with a common prefix are neighbours, the shortest first */
    size_t count;
    bool starts_one[UINT8_MAX + 1];
    uint8_t *strips; /* MR_STRIPS_*, by id */
    size_t n_tokens;
};

static int compare_specials(const void *a, const void *b) {
    const special *left = a, *right = b;
    int order = memcmp(left->text.data, right->text.data, MR_MIN(left->text.size, right->text.size));
    if (order != 0) return order;
    if (left->text.size != right->text.size) return left->text.size < right->text.size ? -1 : 1;
    return left->token - right->token;
}

mr_specials *mr_specials_create(const mr_vocab *vocab) {
    mr_specials *specials = mr_alloc(1, sizeof *specials);
    specials->n_tokens = (size_t)vocab->size;
    specials->strips = mr_alloc(specials->n_tokens, 1);
    size_t capacity = 0;
    for (int32_t id = 0; id < vocab->size; id++) {
        special each = {mr_vocab_bytes(vocab, id), id, vocab->types[id] == MR_TOKEN_CONTROL};
        if (each.text.size == 0 || !(each.is_control || vocab->types[id] == MR_TOKEN_ADDED)) continue;
        specials->sorted = mr_grow(specials->sorted, &capacity, specials->count + 1, sizeof each);
        specials->sorted[specials->count++] = each;
        specials->starts_one[(uint8_t)each.text.data[0]] = true;
    }
    if (specials->sorted) qsort(specials->sorted, specials->count, sizeof(special), compare_specials);
    return specials;
}

void mr_specials_destroy(mr_specials *specials) {
    if (!specials) return;
    free(specials->sorted);
    free(specials->strips);
    free(specials);
}

void mr_specials_strip(mr_specials *specials, int32_t token, unsigned side) {
    specials->strips[token] |= (uint8_t)side;
}

uint64_t mr_specials_hash(const mr_specials *specials, uint64_t seed) {
    return mr_hash(seed, specials->strips, specials->n_tokens);
}

/* The first in [low, high) that has `byte` or a greater one at `depth`. They agree before `depth`. */
static size_t lower_bound(const special *sorted, size_t low, size_t high, size_t depth, int byte) {
    while (low < high) {
        size_t middle = (low + high) / 2;
        mr_str text = sorted[middle].text;
        if (text.size <= depth || (uint8_t)text.data[depth] < byte) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static const special *longest_prefix(const mr_specials *specials, mr_marked text, bool controls) {
    const special *longest = NULL;
    size_t low = 0, high = specials->count;
    for (size_t depth = 0; depth < text.size; depth++) {
        int byte = (uint8_t)text.data[depth];
        low = lower_bound(specials->sorted, low, high, depth, byte);
        high = lower_bound(specials->sorted, low, high, depth, byte + 1);
        if (low == high) break;
        if (text.from_job && text.from_job[depth]) controls = false;
        const special *shortest = &specials->sorted[low];
        if (shortest->text.size == depth + 1 && (controls || !shortest->is_control)) longest = shortest;
    }
    return longest;
}

static mr_special_match widened(mr_special_match match, unsigned sides, mr_str text, size_t from) {
    while ((sides & MR_STRIPS_LEFT) && match.start > from) {
        size_t before = mr_utf8_floor(text, match.start - 1), at = before;
        if (!mr_unicode_is(mr_unicode_next(text, &at), MR_CHARS_SPACE)) break;
        match.start = before;
    }
    for (size_t at = match.end; (sides & MR_STRIPS_RIGHT) && at < text.size; match.end = at) {
        if (!mr_unicode_is(mr_unicode_next(text, &at), MR_CHARS_SPACE)) break;
    }
    return match;
}

mr_special_match mr_specials_find(const mr_specials *specials, mr_marked text, size_t from, bool controls) {
    for (size_t at = from; at < text.size; at++) {
        if (!specials->starts_one[(uint8_t)text.data[at]]) continue;
        const special *found = longest_prefix(specials, mr_marked_slice(text, at, text.size), controls);
        if (!found) continue;
        mr_special_match match = {found->token, at, at + found->text.size};
        return widened(match, specials->strips[found->token], mr_marked_str(text), from);
    }
    return (mr_special_match){MR_NO_TOKEN, text.size, text.size};
}
