/* Files that appear whole. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"

#define TEMPORARY_SUFFIX ".tmp"
enum { TEMPORARY_DIGITS = 16 };

struct mr_new_file {
    char *path, *temporary;
    char *handle;  /* how /proc names a file that has no name of its own yet; else NULL */
    bool is_named; /* `temporary` exists */
    int fd;
};

static _Atomic(const char *) newest_temporary;

static void open_unnamed(mr_new_file *file) {
    char *copy = mr_strdup(file->path);
    int fd = open(dirname(copy), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    free(copy);
    if (fd < 0) return;
    char *handle = mr_sprintf("/proc/self/fd/%d", fd);
    if (mr_file_exists(handle)) {
        file->fd = fd;
        file->handle = handle;
    } else {
        close(fd);
        free(handle);
    }
}

/* A name that is too long must fail now, and not once everything is written. */
static bool check_target(const mr_new_file *file, mr_error *err) {
    struct stat status;
    if (lstat(file->path, &status) == 0 && !S_ISREG(status.st_mode)) {
        return mr_fail(err, MR_SYSTEM,
                       "cannot write %s: it is a link, a folder, a pipe or a device: name a file",
                       file->path);
    }
    if (!file->path[0]) return mr_fail(err, MR_BAD_USAGE, "the name of the file to write is empty");
    return lstat(file->temporary, &status) == 0 || errno == ENOENT || mr_file_fail(err, "write", file->path);
}

static mr_new_file *create(const char *path, bool may_be_unnamed, mr_error *err) {
    mr_new_file *file = mr_alloc(1, sizeof *file);
    uint64_t unique = mr_hash_mix((uint64_t)mr_clock_ns(), (uint64_t)gettid());
    file->path = mr_strdup(path);
    file->temporary = mr_sprintf("%s.%0*" PRIx64 TEMPORARY_SUFFIX, path, TEMPORARY_DIGITS, unique);
    file->fd = -1;
    if (check_target(file, err)) {
        newest_temporary = file->temporary;
        if (may_be_unnamed && path[strlen(path) - 1] != '/') open_unnamed(file);
        if (file->fd >= 0) return file;
        file->fd = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        file->is_named = file->fd >= 0;
        if (file->is_named) return file;
        mr_file_fail(err, "write", path);
    }
    mr_new_file_destroy(file);
    return NULL;
}

mr_new_file *mr_new_file_create(const char *path, mr_error *err) {
    return create(path, true, err);
}

mr_new_file *mr_new_file_create_named(const char *path, mr_error *err) {
    return create(path, false, err);
}

/* A claim that is too large would fill the disk for everyone before it failed, so the free space comes first.
 * Some file systems state no size, and some take no claims. */
bool mr_new_file_reserve(mr_new_file *file, uint64_t bytes, mr_error *err) {
    struct statvfs disk;
    int cause = 0;
    if (fstatvfs(file->fd, &disk) == 0 && disk.f_blocks > 0 &&
        (uint64_t)disk.f_bfree * disk.f_frsize < bytes) {
        cause = ENOSPC;
    } else if (fallocate(file->fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)bytes) != 0) {
        cause = errno;
    }
    if (cause != ENOSPC && cause != EDQUOT && cause != EFBIG) return true;
    return mr_fail(err, MR_SYSTEM, "cannot write %s, which needs %" PRIu64 " MB: %s", file->path,
                   MR_CEIL_DIV(bytes, 1000000), strerror(cause));
}

bool mr_new_file_write(mr_new_file *file, const void *bytes, size_t size, mr_error *err) {
    return mr_file_write_all(file->fd, file->path, bytes, size, err);
}

/* A link cannot replace a file, so an unnamed one takes the temporary name for a moment. */
bool mr_new_file_commit(mr_new_file *file, mr_error *err) {
    if (fsync(file->fd) != 0) return mr_file_fail(err, "write", file->path);
    if (file->handle)
        file->is_named = linkat(AT_FDCWD, file->handle, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) == 0;
    if (!file->is_named || rename(file->temporary, file->path) != 0)
        return mr_file_fail(err, "write", file->path);
    file->is_named = false;
    return true;
}

void mr_new_file_destroy(mr_new_file *file) {
    if (!file) return;
    if (file->fd >= 0) close(file->fd);
    if (file->is_named) unlink(file->temporary);
    const char *own = file->temporary;
    atomic_compare_exchange_strong(&newest_temporary, &own, NULL);
    free(file->temporary);
    free(file->handle);
    free(file->path);
    free(file);
}

static void remove_and_die(int number) {
    const char *temporary = newest_temporary;
    if (temporary) unlink(temporary);
    (void)signal(number, SIG_DFL);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    (void)raise(number);
    _exit(128 + number); /* a container's first process outlives its own signals */
}

void mr_new_file_remove_on_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < MR_COUNT(numbers); i++) {
        struct sigaction old, action = {.sa_handler = remove_and_die};
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN) /* as under nohup */
            sigaction(numbers[i], &action, NULL);
    }
}

static bool is_temporary_of(const char *entry, const char *name) {
    size_t size = strlen(name);
    return strncmp(entry, name, size) == 0 && entry[size] == '.' &&
           strspn(entry + size + 1, "0123456789abcdef") == TEMPORARY_DIGITS &&
           strcmp(entry + size + 1 + TEMPORARY_DIGITS, TEMPORARY_SUFFIX) == 0;
}

void mr_new_file_remove_leftovers(const char *path) {
    const char *slash = strrchr(path, '/');
    char *copy = mr_strdup(path);
    DIR *folder = opendir(dirname(copy));
    free(copy);
    if (!folder) return;
    int fd = dirfd(folder);
    for (const struct dirent *entry = readdir(folder); fd >= 0 && entry; entry = readdir(folder)) {
        if (is_temporary_of(entry->d_name, slash ? slash + 1 : path)) unlinkat(fd, entry->d_name, 0);
    }
    closedir(folder);
}

bool mr_file_write(const char *path, mr_str content, mr_error *err) {
    mr_new_file *file = mr_new_file_create(path, err);
    bool ok =
        file && mr_new_file_write(file, content.data, content.size, err) && mr_new_file_commit(file, err);
    mr_new_file_destroy(file);
    return ok;
}
