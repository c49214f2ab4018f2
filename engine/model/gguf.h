/* A GGUF file, open for reading. Opening checks the whole header, so each tensor that it lists has a
 * type that we know, rows of whole blocks, and lies inside the file. Only the header is kept in memory;
 * strings and arrays are views into it, valid until the file is closed.
 *
 * A model may be split into NAME-00001-of-00003.gguf and so on. Opening any part opens them all as one file,
 * which has the first part's keys. */
#pragma once

#include <stdint.h>

#include "base/file.h"
#include "kernels/types.h"

typedef struct mr_gguf mr_gguf;

typedef struct {
    const char *name;
    mr_type type;
    int64_t columns; /* the length of a row: GGUF's first dimension */
    int64_t rows;    /* the product of the others; 1 for a vector */
    uint64_t offset; /* from the start of its part */
    uint64_t bytes;
    int part;
} mr_gguf_tensor;

mr_gguf *mr_gguf_open(const char *path, mr_error *err);
void mr_gguf_close(mr_gguf *gguf);

/* Copies part of the tensor at `index`, which lies inside it. Many threads may call it at once. */
typedef bool mr_gguf_source(void *context, size_t index, uint64_t offset, size_t size, void *out,
                            mr_error *err);

/* A header alone, as mr_gguf_write_outline makes it, for tensors that are kept elsewhere. It is checked as a
 * file's is, but nothing bounds the tensors' sizes. */
mr_gguf *mr_gguf_open_outline(mr_str outline, mr_gguf_source *source, void *context, mr_error *err);

bool mr_gguf_has(const mr_gguf *gguf, const char *key);

/* These leave *value alone where the key is absent, and fail where it holds another kind of value.
 * An integer of any width is an int, and an integer or a float of any width is a float. */
bool mr_gguf_int(const mr_gguf *gguf, const char *key, int64_t *value, mr_error *err);
bool mr_gguf_float(const mr_gguf *gguf, const char *key, double *value, mr_error *err);
bool mr_gguf_bool(const mr_gguf *gguf, const char *key, bool *value, mr_error *err);
bool mr_gguf_string(const mr_gguf *gguf, const char *key, mr_str *value, mr_error *err);

/* The same for arrays. The caller frees *values, but not the strings' bytes. */
bool mr_gguf_strings(const mr_gguf *gguf, const char *key, mr_str **values, size_t *count, mr_error *err);
bool mr_gguf_ints(const mr_gguf *gguf, const char *key, int32_t **values, size_t *count, mr_error *err);
bool mr_gguf_floats(const mr_gguf *gguf, const char *key, float **values, size_t *count, mr_error *err);

size_t mr_gguf_tensor_count(const mr_gguf *gguf);
const mr_gguf_tensor *mr_gguf_tensor_at(const mr_gguf *gguf, size_t index);
const mr_gguf_tensor *mr_gguf_tensor_find(const mr_gguf *gguf, const char *name); /* NULL if absent */

/* Copies `size` bytes, from `offset` into the tensor. Any number of threads may read at once. */
bool mr_gguf_read(const mr_gguf *gguf, const mr_gguf_tensor *tensor, uint64_t offset, size_t size, void *out,
                  mr_error *err);
/* Where its bytes are, for as long as the file is open. */
mr_file_place mr_gguf_place(const mr_gguf *gguf, const mr_gguf_tensor *tensor);

int mr_gguf_part_count(const mr_gguf *gguf);
uint64_t mr_gguf_file_bytes(const mr_gguf *gguf); /* of all parts */

/* How many parts a path or address says that its model has: 1 unless it ends like "-00002-of-00003.gguf". */
int mr_gguf_parts_named(const char *name);
/* That name for another part, counted from 0, to release with free(). */
char *mr_gguf_part_name(const char *name, int part);
