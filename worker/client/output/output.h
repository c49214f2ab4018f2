/* Where a batch's results go: a file, or standard output. A file's extension picks its format: .csv, .tsv,
 * .avro, or else JSON Lines. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

typedef struct mr_output mr_output;

/* NULL or "-" is standard output. Refuses to be the file that `input_fd`, unless it is -1, is reading, or one
 * that another run is writing. A file keeps what it held until the first line is written, or until the output
 * is finished. */
mr_output *mr_output_open(const char *path, int input_fd, mr_error *err);
void mr_output_close(mr_output *output);

/* Whether OpenAI's requests are answered in its shape (see encoder.h), and the model that those answers name.
 * It outlives the output. */
bool mr_output_takes_openai(const mr_output *output);
void mr_output_set_model(mr_output *output, const char *model);

/* A result as JSON. Results are written whole, many at a time. */
bool mr_output_add(mr_output *output, mr_str line, mr_error *err);
bool mr_output_flush(mr_output *output, mr_error *err);
/* Flushes, and waits until a file is on disk. */
bool mr_output_finish(mr_output *output, mr_error *err);

const char *mr_output_name(const mr_output *output);
/* Without links; NULL unless it is a regular file with a name. */
const char *mr_output_real_path(const mr_output *output);
/* Its permissions, and whether opening it made it. */
mode_t mr_output_mode(const mr_output *output);
bool mr_output_is_new(const mr_output *output);

bool mr_output_is_terminal(const mr_output *output);
/* Whether a write failed because a pipe's reader had left, as `head` does. */
bool mr_output_lost_reader(const mr_output *output);
