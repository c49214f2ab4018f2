/* The weights of a Hugging Face folder: model.safetensors, or the shards that its index names. Each file is
 *
 *     u64 size    {"name": {"dtype", "shape", "data_offsets": [begin, end]}, ...}    data
 *
 * Opening checks that each tensor is F32, F16 or BF16, and lies inside its file. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "kernels/types.h"

#define MR_SAFETENSORS_FILE "model.safetensors"
#define MR_SAFETENSORS_INDEX "model.safetensors.index.json"

typedef struct mr_safetensors mr_safetensors;

typedef struct {
    char *name;
    mr_type type;
    int64_t columns; /* the last dimension */
    int64_t rows;    /* the product of the others */
    size_t shard;
    uint64_t offset; /* from the start of the shard */
} mr_safetensor;

/* The shards that the folder's index names, as an object's keys. Each is a plain file name. */
json_t *mr_safetensors_shards(const char *folder, mr_error *err);

mr_safetensors *mr_safetensors_open(const char *folder, mr_error *err);
void mr_safetensors_close(mr_safetensors *weights);

/* All of them, sorted by name. */
const mr_safetensor *mr_safetensors_list(const mr_safetensors *weights, size_t *count);
const mr_safetensor *mr_safetensors_find(const mr_safetensors *weights,
                                         const char *name); /* NULL if absent */

/* Copies values `first` to `first + count - 1`, which the tensor must have, in the tensor's own type. */
bool mr_safetensors_read(const mr_safetensors *weights, const mr_safetensor *tensor, size_t first,
                         size_t count, void *out, mr_error *err);
