#include "worker/name.h"

#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#define ALLOWED "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

bool mr_name_is_valid(mr_str name) {
    bool is_all_dots = true;
    for (size_t i = 0; i < name.size; i++) {
        if (i == MR_MAX_NAME_BYTES || !memchr(ALLOWED, name.data[i], sizeof ALLOWED - 1)) return false;
        is_all_dots = is_all_dots && name.data[i] == '.';
    }
    return !is_all_dots;
}

bool mr_name_check(const char *name, const char *what, mr_error *err) {
    if (mr_name_is_valid(mr_str_of(name))) return true;
    return mr_fail(err, MR_BAD_USAGE, "\"%.64s\" cannot be %s: use 1 to %d letters, digits, '.', '_' and '-'",
                   name, what, MR_MAX_NAME_BYTES);
}

char *mr_name_unique(const char *stem) {
    uint64_t bits = 0;
    ssize_t got = getrandom(&bits, sizeof bits, 0); /* so few bytes always come whole */
    (void)got;
    return mr_sprintf("%s-%012" PRIx64, stem, bits >> 16);
}
