/* The schemas that records name by id, each fetched from the registry once.
 *
 * At first a miss blocks. Once there is a waker, a thread of the cache's does the fetching, and a miss fails
 * at once: a worker must go on polling its group however slow the registry is. All else is for one thread. */
#pragma once

#include "schemas/registry.h"

typedef struct mr_schema_cache mr_schema_cache;

/* Borrows the registry. A miss that blocks gives up after `timeout_ms`, or never if that is 0. */
mr_schema_cache *mr_schema_cache_create(mr_registry *registry, int timeout_ms);
void mr_schema_cache_destroy(mr_schema_cache *cache);

/* `wake` is called, on the cache's thread, when a miss is worth trying again. NULL ends that thread. */
void mr_schema_cache_set_waker(mr_schema_cache *cache, void (*wake)(void *), void *context);

/* Valid until the next call. Its root is NULL if the records are JSON. Fails with MR_BAD_JOB if there is no
 * such schema, and otherwise with MR_UNAVAILABLE. */
mr_avro_schema *mr_schema_cache_get(mr_schema_cache *cache, const mr_schema_key *key, mr_error *err);
