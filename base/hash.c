#include "base/hash.h"

#include <xxhash.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "hashes and model files are read as little-endian");

uint64_t mr_hash(uint64_t seed, const void *bytes, size_t size) {
    return XXH3_64bits_withSeed(bytes, size, seed);
}

uint64_t mr_hash_mix(uint64_t seed, uint64_t value) {
    const uint64_t pair[] = {seed, value};
    return XXH3_64bits(pair, sizeof pair);
}
