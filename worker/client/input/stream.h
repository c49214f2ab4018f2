/* A file or a pipe, as a cursor over the bytes that have come and are not yet dealt with. */
#pragma once

#include "worker/client/input/item.h"

typedef struct {
    mr_cursor at;
    int fd;
    char *name; /* for messages */

    bool is_stdin;
    mr_buf window;
    int64_t n_read;
} mr_stream;

/* "-" is standard input. Close it either way. */
bool mr_stream_open(mr_stream *stream, const char *path, mr_error *err);
void mr_stream_close(mr_stream *stream);

typedef enum { MR_READ_OK, MR_READ_NOT_YET, MR_READ_END, MR_READ_FAILED } mr_read_result;

/* Adds to the cursor's bytes, which move, or finds that they are all. Waits up to `timeout_ms` (-1 is for
 * ever) while a pipe or terminal has nothing. MR_READ_END if they were all already. */
mr_read_result mr_stream_fill(mr_stream *stream, int timeout_ms, mr_error *err);

/* How much of a regular file the cursor has passed, from 0 to 1. 0 for anything else. */
double mr_stream_share_read(const mr_stream *stream);

/* A hash of a regular file's full path, size and time of change. 0 for anything else. */
uint64_t mr_stream_identity(const mr_stream *stream);
