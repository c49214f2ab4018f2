/* Streams tensors of floats into a GGUF file, in the types of a mix. A few million values are read, encoded
 * on all threads and written at a time, so memory does not grow with the model or its tensors. */
#pragma once

#include "base/pool.h"
#include "engine/model/gguf_writer.h"
#include "engine/model/mix.h"

typedef struct {
    const char *name;        /* as written */
    const char *source_name; /* for messages */
    int64_t rows, columns;   /* as written; a vector has one row */
    mr_type source_type;     /* F32, F16 or BF16 */
    mr_file_place place;
    const float *values; /* in place of `place`, for a vector */

    int head_size;  /* unless 0, rows i and i + n/2 of each run of n become rows 2i and 2i + 1 */
    bool transpose; /* the source is columns by rows */
    float add;      /* to each value */
} mr_recode_tensor;

typedef struct {
    const mr_recode_tensor *tensors;
    size_t count;
    mr_mix mix;           /* its has_output is found from the tensors */
    const char *activity; /* the progress bar's label */
} mr_recode_job;

/* `writer` has the model's keys. This adds those that name the mix, and finishes the file. */
bool mr_recode(const mr_recode_job *job, mr_gguf_writer *writer, const char *path, mr_pool *pool,
               mr_error *err);
