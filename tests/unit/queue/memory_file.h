/* A file that has a path, and needs no cleaning up but close(). */
#pragma once

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/buf.h"
#include "tests/test.h"

typedef struct {
    int fd;
    char path[32];
} memory_file;

static inline memory_file memory_file_of(mr_str content) {
    memory_file file = {.fd = memfd_create("test", MFD_CLOEXEC)};
    assert_int_equal(write(file.fd, content.data, content.size), content.size);
    (void)snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}
