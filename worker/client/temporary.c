#include "worker/client/temporary.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

static const char *folder(void) {
    const char *path = getenv("TMPDIR");
    return path && *path ? path : "/tmp";
}

char *mr_temporary_describe(void) {
    return mr_sprintf("a temporary file in %s (TMPDIR)", folder());
}

int mr_temporary_open(mr_error *err) {
    char *path = mr_sprintf("%s/millrace-XXXXXX", folder()), *what = mr_temporary_describe();
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0) {
        (void)unlink(path);
    } else {
        mr_file_fail(err, "make", what);
    }
    free(path);
    free(what);
    return fd;
}
