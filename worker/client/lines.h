/* The lines of a JSON Lines file, in flat memory. Line ends of any system, byte-order marks, space around
 * a line and blank lines are passed over. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

typedef struct {
    int64_t number; /* from 1, as an editor counts */
    int64_t size;   /* more than text.size if the line is past MR_MAX_JOB_BYTES, and was cut */
    mr_str text;    /* lasts until the next call */
} mr_line;

typedef struct mr_lines mr_lines;

/* "-" is standard input. It waits for the first line, and refuses a file that is clearly of another kind. */
mr_lines *mr_lines_open(const char *path, mr_error *err);
void mr_lines_close(mr_lines *lines);

typedef enum { MR_LINES_LINE, MR_LINES_NOT_YET, MR_LINES_END, MR_LINES_FAILED } mr_lines_result;

/* Waits up to `timeout_ms` (-1 is for ever) each time that a pipe or terminal has nothing. */
mr_lines_result mr_lines_next(mr_lines *lines, int timeout_ms, mr_line *line, mr_error *err);

/* To wait on, after MR_LINES_NOT_YET. */
int mr_lines_fd(const mr_lines *lines);

/* Counts the lines of a regular file by reading it once more. 0 for anything else. */
int64_t mr_lines_count(const mr_lines *lines);

/* A hash of a regular file's full path, size and time of change. 0 for anything else. */
uint64_t mr_lines_identity(const mr_lines *lines);
