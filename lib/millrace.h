/* libmillrace: millrace's engine inside your own process.
 *
 * Jobs and results are the JSON objects of docs/records.md, and a job gets the same answer here as from a
 * worker. Jobs that are submitted before any is awaited are computed together, which is many times faster:
 *
 *     char error[MILLRACE_ERROR_BYTES];
 *     millrace_model *model = millrace_open("model.gguf", NULL, error, sizeof error);
 *     if (!model) ...
 *     millrace_job *job = millrace_submit(model, json, strlen(json), NULL);
 *     puts(millrace_job_result(job, MILLRACE_FOREVER));
 *     millrace_job_free(job);
 *     millrace_close(model);
 *
 * Any number of threads may share a model. One thread at a time uses a job. Neither is of use in the child of
 * a fork. The library prints nothing and handles no signal. It refuses a model or a setting that does not fit
 * in memory, but calls abort() if a small allocation fails.
 *
 * Later releases only add to this header. */
#ifndef MILLRACE_H
#define MILLRACE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MILLRACE_FOREVER (-1)     /* as a timeout */
#define MILLRACE_ERROR_BYTES 1024 /* room for any of today's messages */

typedef struct millrace_model millrace_model;
typedef struct millrace_job millrace_job;

/* Such as "0.1.0". */
const char *millrace_version(void);

enum { MILLRACE_LOG_INFO = 1, MILLRACE_LOG_WARNING = 2, MILLRACE_LOG_ERROR = 3 };

/* Gets one line of UTF-8, with no line end, on one of the library's threads. It must not call the library. */
typedef void millrace_logger(void *context, int level, const char *message);

/* For the whole process. NULL, the default, drops the log. Once this returns, the old one is not running. */
void millrace_set_logger(millrace_logger *logger, void *context);

/* Loads a model, which is named as for `millrace -m`, and downloads or converts it first if need be.
 *
 * `settings` is NULL, or a list that ends with NULL. Each is "NAME=VALUE" for one of the command line's model
 * and engine flags, such as "threads=4" or "ctx-size=2048". The flags' MILLRACE_* variables are not read.
 *
 * On failure it returns NULL, and puts a message in `error`, cut to `error_size` bytes with its NUL. */
millrace_model *millrace_open(const char *model, const char *const *settings, char *error, size_t error_size);

/* Takes NULL. No millrace_submit on the model may run during or after it. Its jobs outlive it: those that are
 * unfinished get the error `cancelled`, which wakes any thread that waits for one. */
void millrace_close(millrace_model *model);

/* Copies a job, and queues it behind those before it. It neither waits nor fails: a bad job gets a result
 * with `error` set. `name` is the result's id if the job has none, and may be NULL for "". */
millrace_job *millrace_submit(millrace_model *model, const char *json, size_t size, const char *name);

/* The job's result, which lasts as long as the job. NULL if there is none within `timeout_ms`. */
const char *millrace_job_result(millrace_job *job, int timeout_ms);

/* The text that was generated since the last call, in whole UTF-8 characters, which lasts until the next.
 * Unless the job fails, the pieces add up to the result's `text`. `*size` is 0 once all has been read and the
 * result is ready. NULL if there is nothing new within `timeout_ms`. */
const char *millrace_job_text(millrace_job *job, int timeout_ms, size_t *size);

/* Takes NULL. A job that is unfinished stops being computed. It does not wait for that. */
void millrace_job_free(millrace_job *job);

#ifdef __cplusplus
}
#endif

#endif
