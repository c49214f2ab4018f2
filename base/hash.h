/* Fast hashes that are the same on every host and in every release: default seeds, sampled text and
 * fingerprints depend on them. They do not resist an adversary. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* XXH3, 64 bits. */
uint64_t mr_hash(uint64_t seed, const void *bytes, size_t size);

uint64_t mr_hash_mix(uint64_t seed, uint64_t value);
