#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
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
