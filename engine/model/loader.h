/* Reads tensors into one mapping, a panel at a time, so that memory holds them once:
 *
 *     create -> add each part that is wanted -> run */
#pragma once

#include "base/pool.h"
#include "engine/model/gguf.h"
#include "kernels/matrix.h"

/* Some rows of a tensor, and where they go: into a packed matrix, or into an array of floats, which is
 * padded to whole panels. A row of a vector is one value. */
typedef struct {
    const mr_gguf_tensor *tensor;
    int first_row, n_rows, row_values;
    mr_matrix *matrix;
    const float **floats;
    bool unhashed;
} mr_part;

typedef struct {
    uint8_t *memory; /* the caller's to unmap, even after a failure */
    size_t bytes;
    uint64_t hash; /* a sum over the parts, so their order does not count */
} mr_loaded;

typedef struct mr_loader mr_loader;

mr_loader *mr_loader_create(const mr_gguf *gguf);
void mr_loader_destroy(mr_loader *loader);

/* The part lies inside its tensor, and only a matrix may be quantized. */
void mr_loader_add(mr_loader *loader, mr_part part);
/* What the parts so far will take. */
size_t mr_loader_memory_bytes(const mr_loader *loader);

/* Fills every part's target. Refuses values that are not finite. */
bool mr_loader_run(mr_loader *loader, mr_pool *pool, mr_loaded *loaded, mr_error *err);
