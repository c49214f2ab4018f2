#include "engine/pages.h"

#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"

/* Room for a long shared instruction to outlast a pause between jobs. */
enum { IDLE_PAGES = 64 };
/* An offer that another's hash displaces costs one job the rest of a page. */
enum { OFFER_SLOTS = 4096 };

typedef struct {
    uint64_t previous; /* the prefix before the page; 0 for none */
    int32_t tokens[MR_PAGE_TOKENS];
} page_key;

typedef struct {
    page_key key;
    uint64_t prefix; /* names all tokens up to the page's end; never reused */
    int holders;
    int n_offered;        /* tokens of the key, which is whole only once published */
    bool listed;          /* in its bucket: a page whose twin was there first is not */
    int32_t next;         /* in its bucket, or in the free list */
    int32_t older, newer; /* in the ring of idle pages */
} page_state;

struct mr_pages {
    int n_pages, n_used, n_idle, n_held; /* pages from n_used on were never taken */
    int32_t first_free;
    uint64_t last_prefix;
    int32_t *buckets;            /* n_pages of them */
    int32_t offers[OFFER_SLOTS]; /* each is the page that was offered there last, whatever it holds now */
    page_state *states;          /* one more than there are pages: the last closes the ring */
};

mr_pages *mr_pages_create(int n_pages) {
    mr_pages *pages = mr_alloc(1, sizeof *pages);
    pages->n_pages = n_pages;
    pages->buckets = mr_alloc((size_t)n_pages, sizeof *pages->buckets);
    pages->states = mr_alloc((size_t)n_pages + 1, sizeof *pages->states);
    pages->first_free = MR_NO_PAGE;
    for (int i = 0; i < n_pages; i++) pages->buckets[i] = MR_NO_PAGE;
    for (int i = 0; i < OFFER_SLOTS; i++) pages->offers[i] = MR_NO_PAGE;
    pages->states[n_pages] = (page_state){.older = n_pages, .newer = n_pages};
    return pages;
}

void mr_pages_destroy(mr_pages *pages) {
    if (!pages) return;
    free(pages->buckets);
    free(pages->states);
    free(pages);
}

int mr_pages_available(const mr_pages *pages) {
    return pages->n_pages - pages->n_held;
}

bool mr_pages_is_held(const mr_pages *pages, int32_t page) {
    return pages->states[page].holders > 0;
}

static page_key key_of(const mr_pages *pages, int32_t previous, const int32_t *tokens, int count) {
    page_key key = {.previous = previous == MR_NO_PAGE ? 0 : pages->states[previous].prefix};
    memcpy(key.tokens, tokens, (size_t)count * sizeof *tokens);
    return key;
}

static size_t offer_slot(const page_key *key) {
    return mr_hash_mix(key->previous, (uint64_t)key->tokens[0]) % OFFER_SLOTS;
}

/* The link that leads to the page with this key, or the empty one at the end of its bucket. */
static int32_t *find_link(const mr_pages *pages, const page_key *key) {
    int32_t *link = &pages->buckets[mr_hash(0, key, sizeof *key) % (uint64_t)pages->n_pages];
    while (*link != MR_NO_PAGE && memcmp(&pages->states[*link].key, key, sizeof *key) != 0) {
        link = &pages->states[*link].next;
    }
    return link;
}

void mr_pages_retain(mr_pages *pages, int32_t page) {
    page_state *state = &pages->states[page];
    if (state->holders++ > 0) return;
    pages->states[state->older].newer = state->newer;
    pages->states[state->newer].older = state->older;
    pages->n_idle--;
    pages->n_held++;
}

int32_t mr_pages_take(mr_pages *pages) {
    int32_t page = pages->first_free;
    if (page != MR_NO_PAGE) {
        pages->first_free = pages->states[page].next;
        pages->n_held++;
    } else if (pages->n_used < pages->n_pages && pages->n_idle <= IDLE_PAGES) {
        page = pages->n_used++;
        pages->n_held++;
    } else {
        page = pages->states[pages->n_pages].newer; /* the oldest */
        mr_pages_retain(pages, page);
        if (pages->states[page].listed)
            *find_link(pages, &pages->states[page].key) = pages->states[page].next;
    }
    pages->states[page] = (page_state){.holders = 1};
    return page;
}

void mr_pages_release(mr_pages *pages, int32_t page) {
    page_state *state = &pages->states[page], *ring = &pages->states[pages->n_pages];
    if (--state->holders > 0) return;
    pages->n_held--;
    if (!state->listed && !(state->n_offered && pages->offers[offer_slot(&state->key)] == page)) {
        state->n_offered = 0;
        state->next = pages->first_free;
        pages->first_free = page;
        return;
    }
    state->older = ring->older;
    state->newer = pages->n_pages;
    pages->states[ring->older].newer = page;
    ring->older = page;
    pages->n_idle++;
}

void mr_pages_publish(mr_pages *pages, int32_t page, int32_t previous, const int32_t *tokens) {
    page_state *state = &pages->states[page];
    state->key = key_of(pages, previous, tokens, MR_PAGE_TOKENS);
    int32_t *link = find_link(pages, &state->key);
    if (*link != MR_NO_PAGE) {
        state->prefix = pages->states[*link].prefix;
        return;
    }
    state->prefix = ++pages->last_prefix;
    state->listed = true;
    state->next = MR_NO_PAGE;
    *link = page;
}

void mr_pages_offer(mr_pages *pages, int32_t page, int32_t previous, const int32_t *tokens, int count) {
    page_state *state = &pages->states[page];
    state->key = key_of(pages, previous, tokens, count);
    state->n_offered = count;
    pages->offers[offer_slot(&state->key)] = page;
}

int mr_pages_match_start(const mr_pages *pages, int32_t previous, const int32_t *tokens, int count,
                         int32_t *page) {
    const page_key key = key_of(pages, previous, tokens, count);
    *page = pages->offers[offer_slot(&key)];
    if (*page == MR_NO_PAGE || pages->states[*page].key.previous != key.previous) return 0;
    const page_state *state = &pages->states[*page];
    int n_same = 0;
    while (n_same < MR_MIN(count, state->n_offered) && state->key.tokens[n_same] == tokens[n_same]) n_same++;
    return n_same;
}

int mr_pages_match(const mr_pages *pages, const int32_t *tokens, int max_pages, int32_t *found) {
    int count = 0;
    for (; count < max_pages; count++, tokens += MR_PAGE_TOKENS) {
        page_key key = key_of(pages, count ? found[count - 1] : MR_NO_PAGE, tokens, MR_PAGE_TOKENS);
        found[count] = *find_link(pages, &key);
        if (found[count] == MR_NO_PAGE) break;
    }
    return count;
}
