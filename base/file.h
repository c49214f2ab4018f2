/* Files and folders. Each error names the path. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* Fails with "cannot <verb> <path>: <what errno says>". */
bool mr_file_fail(mr_error *err, const char *verb, const char *path);

/* These follow symbolic links. */
bool mr_file_exists(const char *path);
bool mr_file_is_folder(const char *path);

/* Appends a whole file to `out`, or standard input for "-". Fails past `max_bytes`. */
bool mr_file_read(const char *path, size_t max_bytes, mr_buf *out, mr_error *err);

/* The same for text, however it was saved: CRLF is LF, and a byte-order mark is dropped. */
bool mr_file_read_text(const char *path, size_t max_bytes, mr_buf *out, mr_error *err);

/* Opens a regular file for mr_file_read_at. Returns its descriptor, or -1. */
int mr_file_open(const char *path, uint64_t *size, mr_error *err);

/* Both move exactly `size` bytes, or fail. `path` is for the message. */
bool mr_file_read_at(int fd, const char *path, uint64_t offset, size_t size, void *out, mr_error *err);
bool mr_file_write_all(int fd, const char *path, const void *bytes, size_t size, mr_error *err);

/* Where some bytes start in an open file. */
typedef struct {
    int fd;
    const char *path;
    uint64_t offset;
} mr_file_place;

/* Makes the folder and those above it, where they are missing. */
bool mr_file_make_folders(const char *path, mr_error *err);
/* The same for the folder that holds `path`. */
bool mr_file_make_parent(const char *path, mr_error *err);

/* Waits for an exclusive lock (flock) on `path`, which it creates. Returns a descriptor that holds the lock
 * until it is closed or the process dies, or -1. If it has to wait, it logs that another process is
 * `activity`. */
int mr_file_lock(const char *path, const char *activity, mr_error *err);

/* A file that appears under its name whole or not at all, whenever the process dies. It replaces a regular
 * file at `path`, and refuses anything else there. While it is written it has no name, so that even SIGKILL
 * leaves nothing. Where the file system cannot do that, as on NFS, it is "<path>.<random>.tmp". */
typedef struct mr_new_file mr_new_file;

mr_new_file *mr_new_file_create(const char *path, mr_error *err);
/* Always under the temporary name. */
mr_new_file *mr_new_file_create_named(const char *path, mr_error *err);
/* Claims the disk space now, where the file system can, so that a long job does not fail at its end. */
bool mr_new_file_reserve(mr_new_file *file, uint64_t bytes, mr_error *err);
bool mr_new_file_write(mr_new_file *file, const void *bytes, size_t size, mr_error *err);
/* Flushes to disk and renames. */
bool mr_new_file_commit(mr_new_file *file, mr_error *err);
/* Removes what was written, unless it was committed. */
void mr_new_file_destroy(mr_new_file *file);

/* Makes SIGINT, SIGTERM and SIGHUP remove the newest temporary file before they end the process. For a
 * command that writes one file at a time, on the thread that takes signals. */
void mr_new_file_remove_on_signals(void);

/* Removes the temporary files that killed writers of `path` left. No other may be writing it now. */
void mr_new_file_remove_leftovers(const char *path);

/* Create, write and commit in one. */
bool mr_file_write(const char *path, mr_str content, mr_error *err);
