/* A folder for one test program, which is its working directory and is removed afterwards. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/test.h"

static inline int enter_scratch(void **state) {
    char *path = mr_sprintf("%s/millrace-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    *state = path;
    return mkdtemp(path) ? chdir(path) : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static inline int leave_scratch(void **state) {
    int result = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

/* Skips the flush to disk that mr_file_write waits for. */
static inline void put_file(const char *path, mr_str content) {
    (void)remove(path);
    mr_error err;
    int fd = creat(path, 0600);
    assert_true(mr_file_write_all(fd, path, content.data, content.size, &err));
    if (fd >= 0) close(fd);
}

static inline int count_entries(const char *path) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, NULL);
    for (int i = 0; i < count; i++) free(entries[i]);
    free(entries);
    return count - 2;
}
