/* Where a batch's results go: a file, or standard output. */
#pragma once

#include "base/buf.h"

typedef struct mr_output mr_output;

/* NULL or "-" is standard output. Refuses to be the file that `input_fd`, unless it is -1, is reading. A
 * file keeps what it held until the first line is written, or until the output is finished. */
mr_output *mr_output_open(const char *path, int input_fd, mr_error *err);
void mr_output_close(mr_output *output);

/* Adds the line end. Lines are written whole, many at a time. */
bool mr_output_add(mr_output *output, mr_str line, mr_error *err);
bool mr_output_flush(mr_output *output, mr_error *err);
/* Flushes, and waits until a file is on disk. */
bool mr_output_finish(mr_output *output, mr_error *err);

bool mr_output_is_terminal(const mr_output *output);
/* Whether a write failed because a pipe's reader had left, as `head` does. */
bool mr_output_lost_reader(const mr_output *output);
