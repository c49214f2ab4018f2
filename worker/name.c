#include "worker/name.h"

#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#define ALLOWED "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

bool mr_name_read(mr_str bytes, mr_name copy) {
    if (bytes.size == 0 || bytes.size > MR_MAX_NAME_BYTES) return false;
    memcpy(copy, bytes.data, bytes.size);
    copy[bytes.size] = '\0';
    return strspn(copy, ALLOWED) == bytes.size && strspn(copy, ".") < bytes.size;
}

bool mr_name_check(const char *name, const char *what, mr_error *err) {
    mr_name copy;
    if (mr_name_read(mr_str_of(name), copy)) return true;
    return mr_fail(err, MR_BAD_USAGE, "\"%.64s\" cannot be %s: use 1 to %d letters, digits, '.', '_' and '-'",
                   name, what, MR_MAX_NAME_BYTES);
}

char *mr_name_unique(const char *stem) {
    uint64_t bits = 0;
    ssize_t got = getrandom(&bits, sizeof bits, 0); /* so few bytes always come whole */
    (void)got;
    return mr_sprintf("%s-%012" PRIx64, stem, bits >> 16);
}
