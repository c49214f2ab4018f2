/* Writes a GGUF file in one pass, holding only its header in memory:
 *
 *     create -> put keys and tensors' shapes -> start -> write the tensors' bytes, in order -> finish
 *
 * The file appears under its name only when it is finished. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "kernels/types.h"

typedef struct mr_gguf_writer mr_gguf_writer;

mr_gguf_writer *mr_gguf_writer_create(void);
/* Removes an unfinished file. */
void mr_gguf_writer_destroy(mr_gguf_writer *writer);

/* All arguments are copied. */
void mr_gguf_put_u32(mr_gguf_writer *writer, const char *key, uint32_t value);
void mr_gguf_put_f32(mr_gguf_writer *writer, const char *key, float value);
void mr_gguf_put_bool(mr_gguf_writer *writer, const char *key, bool value);
void mr_gguf_put_string(mr_gguf_writer *writer, const char *key, mr_str value);
void mr_gguf_put_strings(mr_gguf_writer *writer, const char *key, const mr_str *values, size_t count);
void mr_gguf_put_ints(mr_gguf_writer *writer, const char *key, const int32_t *values, size_t count);

/* `columns` is a whole number of the type's blocks. One row makes a vector. */
void mr_gguf_put_tensor(mr_gguf_writer *writer, const char *name, mr_type type, int64_t columns,
                        int64_t rows);

bool mr_gguf_writer_start(mr_gguf_writer *writer, const char *path, mr_error *err);

/* The next bytes of the tensors, in pieces of any size. The writer adds the padding between tensors. */
bool mr_gguf_writer_write(mr_gguf_writer *writer, const void *bytes, size_t size, mr_error *err);

/* Fails unless every tensor was written. */
bool mr_gguf_writer_finish(mr_gguf_writer *writer, mr_error *err);
