#include "engine/model/names.h"

#include <stdlib.h>
#include <string.h>

static int compare(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool mr_names_sort(void *items, size_t count, size_t item_bytes, const char *what, mr_error *err) {
    qsort(items, count, item_bytes, compare);
    for (size_t i = 1; i < count; i++) {
        const char *item = (const char *)items + i * item_bytes;
        if (compare(item - item_bytes, item) == 0) {
            return mr_fail(err, MR_BAD_INPUT, "the model is corrupt: it has two %s named %s", what,
                           *(const char *const *)item);
        }
    }
    return true;
}

const void *mr_names_find(const void *items, size_t count, size_t item_bytes, const char *name) {
    return bsearch(&name, items, count, item_bytes, compare);
}
