/* The weights of a Hugging Face folder: model.safetensors, or the shards that its index names. Each file is
 *
 *     u64 size    {"name": {"dtype", "shape", "data_offsets": [begin, end]}, ...}    data
 *
 * Opening checks that each tensor lies inside its file, and that no two overlap. */
#pragma once

#include <jansson.h>

#include "base/file.h"
#include "kernels/types.h"

#define MR_SAFETENSORS_FILE "model.safetensors"
#define MR_SAFETENSORS_INDEX "model.safetensors.index.json"

typedef struct mr_safetensors mr_safetensors;

typedef struct {
    char *name;
    mr_type type;            /* F32, F16 or BF16, unless: */
    char *unsupported_dtype; /* NULL, or the name of a type that cannot be read */
    int64_t columns;         /* the last dimension */
    int64_t rows;            /* the product of the others */
    size_t shard;
    uint64_t offset; /* from the start of the shard */
    uint64_t bytes;
} mr_safetensor;

/* The shards that the folder's index names, as an object's keys. Each is a plain file name. */
json_t *mr_safetensors_shards(const char *folder, mr_error *err);

mr_safetensors *mr_safetensors_open(const char *folder, mr_error *err);
void mr_safetensors_close(mr_safetensors *weights);

/* All of them, sorted by name. */
const mr_safetensor *mr_safetensors_list(const mr_safetensors *weights, size_t *count);
const mr_safetensor *mr_safetensors_find(const mr_safetensors *weights,
                                         const char *name); /* NULL if absent */

/* Where its bytes are, for as long as the weights are open. */
mr_file_place mr_safetensors_place(const mr_safetensors *weights, const mr_safetensor *tensor);
