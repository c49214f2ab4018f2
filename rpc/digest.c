#include "rpc/digest.h"

#include <openssl/evp.h>

#include "base/alloc.h"

enum { CHUNK_BYTES = 1 << 18 };

mr_hasher *mr_hasher_start(void) {
    mr_hasher *hasher = EVP_MD_CTX_new();
    if (!hasher || !EVP_DigestInit_ex(hasher, EVP_sha256(), NULL)) mr_out_of_memory();
    return hasher;
}

void mr_hasher_add(mr_hasher *hasher, const void *bytes, size_t size) {
    if (!EVP_DigestUpdate(hasher, bytes, size)) mr_out_of_memory();
}

mr_digest mr_hasher_finish(mr_hasher *hasher) {
    mr_digest digest;
    if (!EVP_DigestFinal_ex(hasher, digest.bytes, NULL)) mr_out_of_memory();
    EVP_MD_CTX_free(hasher);
    return digest;
}

bool mr_digest_file(mr_file_place place, uint64_t size, mr_digest *digest, mr_error *err) {
    mr_hasher *hasher = mr_hasher_start();
    void *chunk = mr_alloc(MR_MIN(size, CHUNK_BYTES), 1);
    bool ok = true;
    for (uint64_t done = 0; ok && done < size; done += CHUNK_BYTES) {
        const size_t piece = MR_MIN(size - done, CHUNK_BYTES);
        ok = mr_file_read_at(place.fd, place.path, place.offset + done, piece, chunk, err);
        mr_hasher_add(hasher, chunk, piece);
    }
    free(chunk);
    *digest = mr_hasher_finish(hasher);
    return ok;
}
