/* The jobs of a file of any kind, as JSON text, in flat memory:
 *
 *     stream -> JSON, CSV or Avro items -> rows through a template   -> + defaults
 *                                       -> OpenAI batch lines
 *                                       -> jobs as they are
 *
 * Nothing here decodes a job. An item that cannot become one still gives one, with a fault. */
#pragma once

#include "schemas/openai.h"
#include "worker/client/input/recipe.h"
#include "worker/client/input/stream.h"

/* Lasts until the next is read. */
typedef struct {
    int64_t line;   /* where it starts in the file; 0 if that has no lines */
    int64_t number; /* which names it if it has no id: in JSON Lines its line, and else its place from 1 */
    mr_str text;
    mr_error fault; /* unless it is MR_OK, this is the answer, and the text has at most an id and metadata */
    mr_openai_part openai;
} mr_file_job;

typedef struct mr_job_file mr_job_file;

/* "-" is standard input. See mr_items_open for what it refuses. */
mr_job_file *mr_job_file_open(const char *path, const mr_recipe *recipe, mr_error *err);
void mr_job_file_close(mr_job_file *file);

/* Waits up to `timeout_ms` (-1 is for ever) each time that a pipe or terminal has nothing. */
mr_read_result mr_job_file_next(mr_job_file *file, int timeout_ms, const mr_file_job **job, mr_error *err);

/* Its descriptor is the one to wait on, after MR_READ_NOT_YET. */
const mr_stream *mr_job_file_stream(const mr_job_file *file);

/* How many jobs a regular file may have, if those read so far are `n_read`. 0 for anything else. */
int64_t mr_job_file_estimate(const mr_job_file *file, int64_t n_read);

/* As mr_stream_identity, but of the recipe too. */
uint64_t mr_job_file_identity(const mr_job_file *file);
