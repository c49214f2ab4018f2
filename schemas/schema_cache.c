#include "schemas/schema_cache.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/limits.h"
#include "base/pool.h"
#include "base/queue.h"

/* A run of jobs with one unknown id costs one request, yet an id that is registered later comes to be known.
 */
#define REFUSAL_LIFE_MS 5000

typedef struct {
    mr_schema_key key;
    mr_avro_schema schema;
    mr_error failure;   /* in the cache: MR_OK or MR_BAD_JOB */
    int64_t expires_ms; /* of a failure */
} entry;

struct mr_schema_cache {
    mr_registry *registry;
    int timeout_ms;
    entry *entries[MR_MAX_CACHED_SCHEMAS]; /* the latest to be used comes first; NULLs come last */

    void (*wake)(void *);
    void *wake_context;
    /* These exist while the thread does. One entry at a time goes there and back, and is the thread's
     * between. */
    pthread_t thread;
    mr_queue *asked, *answered;
    entry *away;
};

static void destroy_entry(entry *e) {
    if (e) mr_avro_schema_free(&e->schema);
    free(e);
}

static entry *create_entry(const mr_schema_key *key) {
    entry *e = mr_alloc(1, sizeof *e);
    e->key = *key;
    return e;
}

static bool is_settled(const entry *e) {
    return e->failure.status == MR_OK || e->failure.status == MR_BAD_JOB;
}

static bool fill(mr_registry *registry, entry *e) {
    mr_error err;
    if (mr_registry_fetch(registry, &e->key, &e->schema, &err)) {
        e->failure.status = MR_OK;
    } else {
        e->failure = err;
        mr_avro_schema_free(&e->schema);
    }
    return is_settled(e);
}

/* Puts `e` first, in place of what was at `at`. */
static entry *promote(mr_schema_cache *cache, size_t at, entry *e) {
    memmove(cache->entries + 1, cache->entries, at * sizeof(entry *));
    return cache->entries[0] = e;
}

/* Where the key is, or else the last place. */
static size_t place_of(const mr_schema_cache *cache, const mr_schema_key *key) {
    for (size_t at = 0; at < MR_MAX_CACHED_SCHEMAS && cache->entries[at]; at++) {
        if (strcmp(cache->entries[at]->key.path, key->path) == 0) return at;
    }
    return MR_MAX_CACHED_SCHEMAS - 1;
}

static entry *store(mr_schema_cache *cache, entry *e) {
    size_t at = place_of(cache, &e->key);
    destroy_entry(cache->entries[at]);
    e->expires_ms = mr_clock_ms() + REFUSAL_LIFE_MS;
    return promote(cache, at, e);
}

static entry *find(mr_schema_cache *cache, const mr_schema_key *key) {
    size_t at = place_of(cache, key);
    entry *e = cache->entries[at];
    if (!e || strcmp(e->key.path, key->path) != 0) return NULL;
    return e->failure.status == MR_OK || mr_clock_ms() < e->expires_ms ? promote(cache, at, e) : NULL;
}

static entry *fetch_and_wait(mr_schema_cache *cache, const mr_schema_key *key, mr_error *err) {
    int64_t deadline_ms = cache->timeout_ms ? mr_clock_ms() + cache->timeout_ms : INT64_MAX;
    entry *e = create_entry(key);
    while (!fill(cache->registry, e) && e->failure.status == MR_UNAVAILABLE && mr_clock_ms() < deadline_ms) {
        mr_registry_pause(cache->registry, &e->failure);
    }
    if (is_settled(e)) return store(cache, e);
    *err = e->failure;
    destroy_entry(e);
    return NULL;
}

/* ---- The thread ---- */

/* It tries once for each asking, so that a schema that no one wants any more holds up no other. */
static void *run(void *context) {
    mr_schema_cache *cache = context;
    for (entry *e; (e = mr_queue_pop(cache->asked, MR_WAIT_FOREVER));) {
        if (!fill(cache->registry, e)) mr_registry_pause(cache->registry, &e->failure);
        mr_queue_push(cache->answered, e);
        cache->wake(cache->wake_context);
    }
    return NULL;
}

static void drop_queues(mr_schema_cache *cache) {
    mr_queue_destroy(cache->asked);
    mr_queue_destroy(cache->answered);
    destroy_entry(cache->away);
    cache->asked = cache->answered = NULL;
    cache->away = NULL;
}

static bool start_thread(mr_schema_cache *cache, mr_error *err) {
    if (cache->asked) return true;
    cache->asked = mr_queue_create(1);
    cache->answered = mr_queue_create(1);
    if (mr_thread_start(&cache->thread, "mr-registry", run, cache, err)) return true;
    drop_queues(cache);
    return false;
}

static void stop_thread(mr_schema_cache *cache) {
    if (!cache->asked) return;
    mr_registry_set_cancelled(cache->registry, true);
    mr_queue_close(cache->asked);
    pthread_join(cache->thread, NULL);
    mr_registry_set_cancelled(cache->registry, false);
    drop_queues(cache);
}

static entry *fetch_behind(mr_schema_cache *cache, const mr_schema_key *key, mr_error *err) {
    if (!start_thread(cache, err)) return NULL;
    entry *back = mr_queue_pop(cache->answered, 0);
    if (back) {
        cache->away = NULL;
        if (!is_settled(back)) {
            destroy_entry(back);
        } else if (strcmp(store(cache, back)->key.path, key->path) == 0) {
            return back;
        }
    }
    if (!cache->away) mr_queue_push(cache->asked, cache->away = create_entry(key));
    mr_error_set(err, MR_UNAVAILABLE, "the record's schema has not come from the registry yet");
    return NULL;
}

/* ---- The cache ---- */

mr_schema_cache *mr_schema_cache_create(mr_registry *registry, int timeout_ms) {
    mr_schema_cache *cache = mr_alloc(1, sizeof *cache);
    cache->registry = registry;
    cache->timeout_ms = timeout_ms;
    return cache;
}

void mr_schema_cache_destroy(mr_schema_cache *cache) {
    if (!cache) return;
    stop_thread(cache);
    for (size_t i = 0; i < MR_MAX_CACHED_SCHEMAS; i++) destroy_entry(cache->entries[i]);
    free(cache);
}

void mr_schema_cache_set_waker(mr_schema_cache *cache, void (*wake)(void *), void *context) {
    stop_thread(cache);
    cache->wake = wake;
    cache->wake_context = context;
}

mr_avro_schema *mr_schema_cache_get(mr_schema_cache *cache, const mr_schema_key *key, mr_error *err) {
    entry *e = find(cache, key);
    if (!e) e = (cache->wake ? fetch_behind : fetch_and_wait)(cache, key, err);
    if (!e) {
        err->status = MR_UNAVAILABLE;
        return NULL;
    }
    if (e->failure.status == MR_OK) return &e->schema;
    *err = e->failure;
    return NULL;
}
