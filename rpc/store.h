/* The tensors that a peer was sent, on disk: a file for each, named by its digest in hexadecimal. So a peer
 * that starts again, or whose share moves by a layer, is sent only what it lacks. Files appear whole, and
 * peers on one machine may share a folder. */
#pragma once

#include "rpc/digest.h"

/* In the cache of models. */
#define MR_RPC_FOLDER "peer-v1"

typedef struct {
    const char *folder;
    uint64_t max_bytes;
} mr_store;

/* Reads the file through, so one that was damaged counts as missing. Threads may call it at once. */
bool mr_store_has(const mr_store *store, const mr_digest *digest, uint64_t size);

/* Removes the files that were used longest ago, but none of `kept`, until `size` more bytes fit
 * both the store's limit and its disk. */
void mr_store_make_room(const mr_store *store, uint64_t size, const mr_digest *kept, size_t n_kept);

/* Gives the next bytes, no more than `left` and at least one, which last until the next call. */
typedef bool mr_store_source(void *context, uint64_t left, mr_str *piece, mr_error *err);

/* Keeps nothing unless the bytes have that digest. */
bool mr_store_put(const mr_store *store, const mr_digest *digest, uint64_t size, mr_store_source *source,
                  void *context, mr_error *err);

bool mr_store_read(const mr_store *store, const mr_digest *digest, uint64_t offset, size_t size, void *out,
                   mr_error *err);
