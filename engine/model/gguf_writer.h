/* Writes a GGUF file in one pass, holding only its header in memory:
 *
 *     create -> put keys and tensors' shapes -> start -> write the tensors' bytes, in order -> finish
 *
 * The file appears under its name only when it is finished. */
#pragma once

#include <stdint.h>

#include "engine/model/gguf.h"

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
void mr_gguf_put_floats(mr_gguf_writer *writer, const char *key, const float *values, size_t count);

/* The keys of an open file, in its order, but for those that start with one of `dropped`, which ends with
 * NULL, and those that describe how that file is laid out. */
void mr_gguf_put_keys_of(mr_gguf_writer *writer, const mr_gguf *gguf, const char *const *dropped);

/* `columns` is a whole number of the type's blocks. One row makes a vector. */
void mr_gguf_put_tensor(mr_gguf_writer *writer, const char *name, mr_type type, int64_t columns,
                        int64_t rows);

/* Appends the header as it stands, which `start` also writes. */
void mr_gguf_writer_header(const mr_gguf_writer *writer, mr_buf *out);

/* Fails at once if the disk has no room for the whole file. */
bool mr_gguf_writer_start(mr_gguf_writer *writer, const char *path, mr_error *err);

/* The next bytes of the tensors, in pieces of any size. The writer adds the padding between tensors. */
bool mr_gguf_writer_write(mr_gguf_writer *writer, const void *bytes, size_t size, mr_error *err);

/* Fails unless every tensor was written. */
bool mr_gguf_writer_finish(mr_gguf_writer *writer, mr_error *err);

/* Appends a header for mr_gguf_open_outline: the file's tensors in their order, and the keys that start with
 * one of `kept`, which ends with NULL. */
void mr_gguf_write_outline(const mr_gguf *gguf, const char *const *kept, mr_buf *out);
