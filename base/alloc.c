#include "base/alloc.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

static void (*out_of_memory_handler)(void);

void mr_on_out_of_memory(void (*handler)(void)) {
    out_of_memory_handler = handler;
}

void mr_out_of_memory(void) {
    if (out_of_memory_handler) out_of_memory_handler();
    abort();
}

static void *checked(void *memory) {
    if (!memory) mr_out_of_memory();
    return memory;
}

void *mr_alloc(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *mr_realloc(void *memory, size_t count, size_t size) {
    return checked(reallocarray(memory, count ? count : 1, size ? size : 1));
}

char *mr_strdup(const char *text) {
    return checked(strdup(text));
}

void *mr_grow(void *array, size_t *capacity, size_t needed, size_t size) {
    if (array && needed <= *capacity) return array;
    size_t grown = *capacity < 8 ? 8 : *capacity * 2;
    *capacity = MR_MAX(needed, grown);
    return mr_realloc(array, *capacity, size);
}

void *mr_map(size_t bytes, const char *what, mr_error *err) {
    bytes = bytes ? bytes : 1;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        mr_error_set(err, MR_SYSTEM, "cannot reserve %zu MiB for %s: %s", bytes >> 20, what, strerror(errno));
        return NULL;
    }
    (void)madvise(memory, bytes, MADV_HUGEPAGE); /* advice only: small pages work too */
    return memory;
}

void mr_unmap(void *memory, size_t bytes) {
    if (memory) munmap(memory, bytes ? bytes : 1);
}
