/* Who holds each page of the KV pool, and the prefix cache. Plain data: it holds no tensors.
 *
 *     free --take--> held --release--> free
 *                    |  ^  (if cached) -----> idle --take, the oldest first--> held, with new contents
 *                    |  +------------retain-----+
 *
 * A full page is published under its tokens and the page before it. Lookups go by hash and are confirmed
 * by both, so a match is exact. A page that was never used is taken only when few pages are idle, so the
 * cache adds little to the memory that running jobs need.
 *
 * A shared start seldom ends where a page does. So a page of a prompt, full or not, is also offered for its
 * first slots to be copied. Of those that follow one page with one token, only the latest is found. */
#pragma once

#include <stdbool.h>

#include "engine/stage.h"

#define MR_NO_PAGE (-1)

typedef struct mr_pages mr_pages;

mr_pages *mr_pages_create(int n_pages);
void mr_pages_destroy(mr_pages *pages);

/* How many pages no one holds. */
int mr_pages_available(const mr_pages *pages);

/* One must be available. */
int32_t mr_pages_take(mr_pages *pages);
void mr_pages_retain(mr_pages *pages, int32_t page);
void mr_pages_release(mr_pages *pages, int32_t page);
bool mr_pages_is_held(const mr_pages *pages, int32_t page);

/* `page` holds these MR_PAGE_TOKENS tokens, after `previous`, which is published too or is MR_NO_PAGE. */
void mr_pages_publish(mr_pages *pages, int32_t page, int32_t previous, const int32_t *tokens);

/* `page` begins with these tokens, and will go on doing so. `previous` is as for mr_pages_publish. */
void mr_pages_offer(mr_pages *pages, int32_t page, int32_t previous, const int32_t *tokens, int count);

/* How many of `tokens`, which follow `previous`, an offered page begins with. It is not retained. */
int mr_pages_match_start(const mr_pages *pages, int32_t previous, const int32_t *tokens, int count,
                         int32_t *page);

/* Finds the longest run of published pages, up to `max_pages`, that `tokens` start with. Retains none. */
int mr_pages_match(const mr_pages *pages, const int32_t *tokens, int max_pages, int32_t *found);
