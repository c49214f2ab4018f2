#include "worker/client/input/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/hash.h"

enum { BLOCK_BYTES = 1 << 16, PATIENCE_MS = 20 };

bool mr_stream_open(mr_stream *stream, const char *path, mr_error *err) {
    bool is_stdin = strcmp(path, "-") == 0;
    *stream = (mr_stream){.at = {.rest = MR_STR(""), .line = 1},
                          .name = mr_strdup(is_stdin ? "standard input" : path),
                          .fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC),
                          .is_stdin = is_stdin};
    return stream->fd >= 0 || mr_file_fail(err, "open", path);
}

void mr_stream_close(mr_stream *stream) {
    if (!stream->is_stdin && stream->fd >= 0) close(stream->fd);
    mr_buf_free(&stream->window);
    free(stream->name);
}

static mr_read_result read_block(mr_stream *stream, int timeout_ms, mr_error *err) {
    struct pollfd watched = {.fd = stream->fd, .events = POLLIN};
    if (poll(&watched, 1, timeout_ms) == 0) return MR_READ_NOT_YET;
    size_t size = stream->window.size;
    ssize_t got = read(stream->fd, mr_buf_extend(&stream->window, BLOCK_BYTES), BLOCK_BYTES);
    bool has_failed = got < 0 && errno != EINTR && errno != EAGAIN;
    if (has_failed) mr_file_fail(err, "read", stream->name);
    mr_buf_truncate(&stream->window, size + (size_t)MR_MAX(got, 0));
    stream->n_read += MR_MAX(got, 0);
    stream->at.is_all = got == 0;
    return has_failed ? MR_READ_FAILED : MR_READ_OK;
}

/* A reader starts an unfinished item again each time. So that a long one takes linear time, the bytes grow by
 * half. */
mr_read_result mr_stream_fill(mr_stream *stream, int timeout_ms, mr_error *err) {
    if (stream->at.is_all) return MR_READ_END;
    mr_buf *window = &stream->window;
    size_t kept = stream->at.rest.size;
    if (kept > 0 && kept < window->size) memmove(window->data, stream->at.rest.data, kept);
    mr_buf_truncate(window, kept);
    mr_read_result first = read_block(stream, timeout_ms, err), last = first;
    while (last == MR_READ_OK && !stream->at.is_all && kept >= BLOCK_BYTES && window->size < kept + kept / 2)
        last = read_block(stream, PATIENCE_MS, err);
    stream->at.rest = mr_buf_str(window);
    return last == MR_READ_FAILED ? last : first;
}

double mr_stream_share_read(const mr_stream *stream) {
    struct stat status;
    if (fstat(stream->fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return 0;
    return MR_MIN((double)(stream->n_read - (int64_t)stream->at.rest.size) / (double)status.st_size, 1);
}

uint64_t mr_stream_identity(const mr_stream *stream) {
    struct stat status;
    bool is_regular = !stream->is_stdin && fstat(stream->fd, &status) == 0 && S_ISREG(status.st_mode);
    char *path = is_regular ? realpath(stream->name, NULL) : NULL;
    if (!path) return 0;
    const int64_t facts[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    uint64_t identity = mr_hash(mr_hash(0, facts, sizeof facts), path, strlen(path));
    free(path);
    return identity;
}
