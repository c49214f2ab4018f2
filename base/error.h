/* A function that can fail returns false or NULL, and fills the mr_error that is its last argument.
 * The message names the thing, the cause and the way out. */
#pragma once

#include <stdbool.h>

#include "base/limits.h"

typedef enum {
    MR_OK,
    MR_BAD_JOB,      /* this job is invalid, and the others go on */
    MR_JOB_TOO_LONG, /* this job does not fit the context, or is past a limit of size */
    MR_CANCELLED,    /* the job's owner withdrew it */
    MR_EXPIRED,      /* the job's deadline passed */
    MR_WRONG_MODEL,  /* the job names a model that this worker does not serve */
    MR_CRASHED,      /* the job keeps crashing workers */
    MR_BAD_USAGE,    /* a flag or setting is wrong */
    MR_BAD_INPUT,    /* a file is corrupt or unsupported */
    MR_BAD_MODEL,    /* the model computed something that is not a number */
    MR_UNAVAILABLE,  /* a service is down: trying again may work */
    MR_SYSTEM,       /* the system refused: memory, disk, rights */
} mr_status;

typedef struct {
    mr_status status;
    char message[MR_MAX_ERROR_BYTES]; /* valid UTF-8 */
} mr_error;

#define MR_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

MR_PRINTF(3) mr_error *mr_error_set(mr_error *err, mr_status status, const char *format, ...);

/* Puts "<text>: " before the message, to say which file or field it is about. */
MR_PRINTF(2) mr_error *mr_error_prefix(mr_error *err, const char *format, ...);

/* The same two as expressions that static analysis can see are false: `return mr_fail(...)`. */
#define mr_fail(...) mr_failed(mr_error_set(__VA_ARGS__))
#define mr_fail_in(...) mr_failed(mr_error_prefix(__VA_ARGS__))

static inline bool mr_failed(const mr_error *err) {
    (void)err;
    return false;
}

/* The stable name of a status, as a result's error.code gives it. */
const char *mr_status_code(mr_status status);
