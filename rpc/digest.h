/* The name of a tensor's bytes: their SHA-256, so that no one can pass other bytes off under it. */
#pragma once

#include "base/file.h"

typedef struct {
    uint8_t bytes[32];
} mr_digest;

/* Of `size` bytes of a file. */
bool mr_digest_file(mr_file_place place, uint64_t size, mr_digest *digest, mr_error *err);

/* Of bytes that come in pieces. Finishing releases the hasher. */
typedef struct evp_md_ctx_st mr_hasher;
mr_hasher *mr_hasher_start(void);
void mr_hasher_add(mr_hasher *hasher, const void *bytes, size_t size);
mr_digest mr_hasher_finish(mr_hasher *hasher);
