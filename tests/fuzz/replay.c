/* The main of a fuzz target, without libFuzzer. It tries each seed and some mutations of it, the same ones on
 * every run. Given a folder, it writes the seeds there instead. */
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/hash.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_MUTATIONS = 100, MUTATED_BYTES_PER_SEED = 1 << 20 };

static const char *folder;
static uint64_t n_seeds;

/* From a block of exactly that size, so that a sanitizer sees any read past the end. */
static void try_mutation(mr_str seed, uint64_t dice) {
    size_t size = dice % 8 == 1 ? dice / 8 % seed.size + 1 : seed.size;
    uint8_t *input = memcpy(mr_alloc(size, 1), seed.data, size);
    for (uint64_t n = dice % 4; n > 0; n--) {
        dice = mr_hash_mix(dice, n);
        input[(dice >> 8) % size] = (uint8_t)dice;
    }
    LLVMFuzzerTestOneInput(input, size);
    free(input);
}

static void try_seed(mr_str seed) {
    n_seeds++;
    LLVMFuzzerTestOneInput((const uint8_t *)seed.data, seed.size);
    size_t count = seed.size ? MR_MIN(MUTATED_BYTES_PER_SEED / seed.size, (size_t)MAX_MUTATIONS) : 0;
    for (size_t i = 0; i < count; i++) try_mutation(seed, mr_hash_mix(n_seeds, i));
}

static void save_seed(mr_str seed) {
    char *path = mr_sprintf("%s/seed-%llu", folder, (unsigned long long)++n_seeds);
    mr_error err;
    fuzz_check(mr_file_write(path, seed, &err));
    free(path);
}

int main(int argc, char **argv) {
    folder = argc > 1 ? argv[1] : NULL;
    fuzz_seeds(folder ? save_seed : try_seed);
    fuzz_check(n_seeds > 0);
    return 0;
}
