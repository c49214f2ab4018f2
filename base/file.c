#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/utf8.h"

enum { READ_CHUNK_BYTES = 1 << 16 };

bool mr_file_fail(mr_error *err, const char *verb, const char *path) {
    return mr_fail(err, MR_SYSTEM, "cannot %s %s: %s", verb, path, strerror(errno));
}

bool mr_file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool mr_file_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool read_stream(FILE *stream, const char *name, size_t max_bytes, mr_buf *out, mr_error *err) {
    size_t start = out->size;
    while (!feof(stream)) {
        size_t size = out->size;
        size += fread(mr_buf_extend(out, READ_CHUNK_BYTES), 1, READ_CHUNK_BYTES, stream);
        mr_buf_truncate(out, size);
        if (ferror(stream)) return mr_file_fail(err, "read", name);
        if (size - start > max_bytes) {
            return mr_fail(err, MR_BAD_INPUT, "%s is larger than the limit of %zu bytes", name, max_bytes);
        }
    }
    return true;
}

bool mr_file_read(const char *path, size_t max_bytes, mr_buf *out, mr_error *err) {
    if (strcmp(path, "-") == 0) return read_stream(stdin, "standard input", max_bytes, out, err);
    FILE *stream = fopen(path, "rbe");
    if (!stream) return mr_file_fail(err, "open", path);
    bool ok = read_stream(stream, path, max_bytes, out, err);
    (void)fclose(stream);
    return ok;
}

static bool measure(int fd, const char *path, uint64_t *size, mr_error *err) {
    struct stat status;
    if (fstat(fd, &status) != 0) return mr_file_fail(err, "read", path);
    if (!S_ISREG(status.st_mode)) {
        return mr_fail(err, MR_BAD_INPUT, "%s is a %s, not a file", path,
                       S_ISDIR(status.st_mode) ? "directory" : "pipe or device");
    }
    *size = (uint64_t)status.st_size;
    return true;
}

bool mr_file_read_text(const char *path, size_t max_bytes, mr_buf *out, mr_error *err) {
    size_t end = out->size;
    if (!mr_file_read(path, max_bytes, out, err)) return false;
    mr_str text = mr_utf8_skip_bom((mr_str){mr_buf_str(out).data + end, out->size - end});
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != '\r' || text.data[i + 1] != '\n') out->data[end++] = text.data[i];
    }
    mr_buf_truncate(out, end);
    return true;
}

int mr_file_open(const char *path, uint64_t *size, mr_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait for its writer */
    if (fd < 0) {
        mr_file_fail(err, "open", path);
    } else if (!measure(fd, path, size, err)) {
        close(fd);
        return -1;
    }
    return fd;
}

bool mr_file_read_at(int fd, const char *path, uint64_t offset, size_t size, void *out, mr_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return mr_file_fail(err, "read", path);
        if (got == 0) return mr_fail(err, MR_BAD_INPUT, "%s was cut short while it was being read", path);
        done += (size_t)got;
    }
    return true;
}

bool mr_file_write_all(int fd, const char *path, const void *bytes, size_t size, mr_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return mr_file_fail(err, "write", path);
        done += (size_t)written;
    }
    return true;
}

bool mr_file_make_folders(const char *path, mr_error *err) {
    char *prefix = mr_sprintf("%s/", path);
    bool ok = true;
    for (char *slash = strchr(prefix + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix, 0777) != 0) {
            int cause = errno == EEXIST ? ENOTDIR : errno;
            ok = mr_file_is_folder(prefix);
            errno = cause;
        }
        if (!ok) mr_file_fail(err, "make the folder", prefix);
        *slash = '/';
    }
    free(prefix);
    return ok;
}

bool mr_file_make_parent(const char *path, mr_error *err) {
    char *copy = mr_strdup(path);
    bool ok = mr_file_make_folders(dirname(copy), err);
    free(copy);
    return ok;
}

static bool take_lock(int fd, const char *activity) {
    if (flock(fd, LOCK_EX | LOCK_NB) == 0) return true;
    if (errno != EWOULDBLOCK) return false;
    mr_log(MR_LOG_INFO, "waiting for another process that is %s", activity);
    return flock(fd, LOCK_EX) == 0;
}

int mr_file_lock(const char *path, const char *activity, mr_error *err) {
    for (;;) {
        int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        struct stat status;
        if (fd < 0 || !take_lock(fd, activity) || fstat(fd, &status) != 0) {
            mr_file_fail(err, "lock", path);
            if (fd >= 0) close(fd);
            return -1;
        }
        if (status.st_nlink > 0) return fd;
        close(fd); /* its last holder removed the file, so others would lock a new one */
    }
}

/* ---- Files that appear whole ---- */

#define TEMPORARY_SUFFIX ".tmp"
enum { TEMPORARY_DIGITS = 16 };

struct mr_new_file {
    char *path;
    char *temporary; /* NULL when there is nothing to remove */
    int fd;
};

mr_new_file *mr_new_file_create(const char *path, mr_error *err) {
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        mr_error_set(err, MR_SYSTEM,
                     "cannot write %s: it is a link, a folder, a pipe or a device: name a file", path);
        return NULL;
    }
    mr_new_file *file = mr_alloc(1, sizeof *file);
    uint64_t unique = mr_hash_mix((uint64_t)mr_clock_ns(), (uint64_t)gettid());
    char *temporary = mr_sprintf("%s.%0*" PRIx64 TEMPORARY_SUFFIX, path, TEMPORARY_DIGITS, unique);
    file->fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file->fd < 0) {
        mr_file_fail(err, "write", path);
        free(temporary);
        free(file);
        return NULL;
    }
    file->path = mr_strdup(path);
    file->temporary = temporary;
    return file;
}

bool mr_new_file_write(mr_new_file *file, const void *bytes, size_t size, mr_error *err) {
    return mr_file_write_all(file->fd, file->path, bytes, size, err);
}

bool mr_new_file_commit(mr_new_file *file, mr_error *err) {
    if (fsync(file->fd) != 0 || rename(file->temporary, file->path) != 0) {
        return mr_file_fail(err, "write", file->path);
    }
    free(file->temporary);
    file->temporary = NULL;
    return true;
}

void mr_new_file_destroy(mr_new_file *file) {
    if (!file) return;
    close(file->fd);
    if (file->temporary) unlink(file->temporary);
    free(file->temporary);
    free(file->path);
    free(file);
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
