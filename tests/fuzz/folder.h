/* A scratch folder for the targets whose parsers read files. It is removed when the program ends. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/fuzz/fuzz.h"

static char *scratch_folder;

static inline int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static inline void remove_folder(void) {
    (void)nftw(scratch_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(scratch_folder);
}

static inline const char *fuzz_folder(void) {
    if (scratch_folder) return scratch_folder;
    const char *parent = getenv("TMPDIR");
    scratch_folder = mr_sprintf("%s/millrace-fuzz-XXXXXX", parent ? parent : "/tmp");
    fuzz_check(mkdtemp(scratch_folder) && atexit(remove_folder) == 0);
    return scratch_folder;
}

/* Valid until the next call. */
static inline const char *fuzz_path(const char *name) {
    static char path[4096];
    (void)snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name);
    return path;
}

/* Absent content removes the file. */
static inline void fuzz_put(const char *name, mr_str content) {
    const char *path = fuzz_path(name);
    (void)unlink(path);
    if (!content.data) return;
    mr_error err;
    fuzz_check(mr_file_make_parent(path, &err));
    int fd = creat(path, 0600);
    fuzz_check(fd >= 0 && mr_file_write_all(fd, path, content.data, content.size, &err));
    close(fd);
}

/* Takes the bytes up to the first `separator`, or all of them. Absent once nothing is left. */
static inline mr_str fuzz_next(mr_str *rest, mr_str separator) {
    mr_str piece = *rest;
    const char *end = rest->data ? memmem(rest->data, rest->size, separator.data, separator.size) : NULL;
    if (end) piece.size = (size_t)(end - rest->data);
    *rest = end ? (mr_str){end + separator.size, rest->size - piece.size - separator.size} : (mr_str){0};
    return piece;
}
