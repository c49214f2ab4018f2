/* Memory. Allocations that our limits keep small never fail: with no memory left for them the process
 * ends, which loses nothing, since Kafka holds all durable state. One that a model or a setting sizes
 * goes through mr_map, and can be refused. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/error.h"

#define MR_CACHE_LINE 64
#define MR_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define MR_MAX(a, b) ((a) > (b) ? (a) : (b))
#define MR_CEIL_DIV(a, b) (((a) + (b)-1) / (b))
#define MR_ROUND_UP(a, b) (MR_CEIL_DIV(a, b) * (b))

/* Zeroed. Release with free(). */
__attribute__((returns_nonnull)) void *mr_alloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *mr_realloc(void *memory, size_t count, size_t size);
__attribute__((returns_nonnull)) char *mr_strdup(const char *text);

/* Returns `array` with room for `needed` items, growing it and *capacity geometrically. */
void *mr_grow(void *array, size_t *capacity, size_t needed, size_t size);

/* Ends the process, by the handler if one is set and else by abort(). */
_Noreturn void mr_out_of_memory(void);
void mr_on_out_of_memory(void (*handler)(void));

/* Zeroed, page-aligned, on huge pages where the system has them, and resident only once touched.
 * `what` names it in the error. */
void *mr_map(size_t bytes, const char *what, mr_error *err);
void mr_unmap(void *memory, size_t bytes);
