#include "engine/model/loader.h"

#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"

enum { TASK_BYTES = 1 << 20 };

struct mr_loader {
    const mr_gguf *gguf;
    mr_part *parts;
    size_t n_parts, capacity;
    size_t memory_bytes;
    size_t largest_panel_bytes; /* as the file has it */

    /* While it runs. */
    const mr_part *current;
    void *target;
    int n_panels, task_panels;
    uint8_t *buffers; /* a panel for each thread */
    atomic_uint_fast64_t hash;
    atomic_bool failed;
    mr_error *err;
};

mr_loader *mr_loader_create(const mr_gguf *gguf) {
    mr_loader *loader = mr_alloc(1, sizeof *loader);
    loader->gguf = gguf;
    return loader;
}

void mr_loader_destroy(mr_loader *loader) {
    if (!loader) return;
    free(loader->parts);
    free(loader);
}

/* A vector is read whole: a panel of it would be 32 values. */
static int panel_rows(const mr_part *part) {
    return part->row_values == 1 ? part->n_rows : MR_PANEL;
}

static size_t row_bytes(const mr_part *part) {
    return mr_type_row_bytes(part->tensor->type, (size_t)part->row_values);
}

static size_t panel_bytes(const mr_part *part) {
    return (size_t)panel_rows(part) * row_bytes(part);
}

static size_t loaded_bytes(const mr_part *part) {
    size_t n_values = MR_ROUND_UP((size_t)part->n_rows * (size_t)part->row_values, MR_PANEL);
    size_t bytes = part->matrix ? mr_matrix_bytes(part->matrix) : n_values * sizeof(float);
    return MR_ROUND_UP(bytes, MR_CACHE_LINE);
}

void mr_loader_add(mr_loader *loader, mr_part part) {
    if (part.matrix) *part.matrix = mr_matrix_shape(part.tensor->type, part.row_values, part.n_rows);
    loader->memory_bytes += loaded_bytes(&part);
    loader->largest_panel_bytes =
        MR_MAX(loader->largest_panel_bytes, MR_ROUND_UP(panel_bytes(&part), MR_CACHE_LINE));
    loader->parts = mr_grow(loader->parts, &loader->capacity, loader->n_parts + 1, sizeof part);
    loader->parts[loader->n_parts++] = part;
}

size_t mr_loader_memory_bytes(const mr_loader *loader) {
    return loader->memory_bytes;
}

static bool read_rows(mr_loader *loader, int first_row, size_t size, uint8_t *rows) {
    const mr_part *part = loader->current;
    const mr_gguf_tensor *tensor = part->tensor;
    mr_error err;
    bool ok =
        mr_gguf_read(loader->gguf, tensor, (size_t)first_row * row_bytes(part), size, rows, &err) &&
        (mr_type_is_finite(tensor->type, rows, size) ||
         mr_fail(&err, MR_BAD_INPUT,
                 "the tensor %s holds values that are not finite numbers: fetch or convert the model again",
                 tensor->name));
    if (!ok) {
        if (!atomic_exchange(&loader->failed, true)) *loader->err = err;
        return false;
    }
    uint64_t seed =
        mr_hash(mr_hash_mix(tensor->type, (uint64_t)first_row), tensor->name, strlen(tensor->name));
    if (!part->unhashed) atomic_fetch_add(&loader->hash, mr_hash(seed, rows, size));
    return true;
}

static bool load_panel(mr_loader *loader, int panel, uint8_t *rows) {
    const mr_part *part = loader->current;
    const int first = panel * panel_rows(part);
    const size_t n_rows = (size_t)MR_MIN(panel_rows(part), part->n_rows - first);
    const size_t size = n_rows * row_bytes(part);
    if (!read_rows(loader, part->first_row + first, size, rows)) return false;
    if (part->matrix) {
        memset(rows + size, 0, panel_bytes(part) - size);
        mr_matrix_pack(part->matrix, panel, rows);
        return true;
    }
    float *values = (float *)loader->target + (size_t)first * (size_t)part->row_values;
    for (size_t i = 0; i < n_rows * (size_t)part->row_values; i++)
        values[i] = mr_float_at(part->tensor->type, rows, i);
    return true;
}

static void load_panels(void *context, int task, int thread) {
    mr_loader *loader = context;
    uint8_t *rows = loader->buffers + (size_t)thread * loader->largest_panel_bytes;
    int panel = task * loader->task_panels, end = MR_MIN(panel + loader->task_panels, loader->n_panels);
    while (panel < end && load_panel(loader, panel, rows)) panel++;
}

static void load_part(mr_loader *loader, const mr_part *part, void *target, mr_pool *pool) {
    if (part->matrix) {
        part->matrix->data = target;
    } else {
        *part->floats = target;
    }
    loader->current = part;
    loader->target = target;
    loader->n_panels = MR_CEIL_DIV(part->n_rows, panel_rows(part));
    loader->task_panels = (int)MR_CEIL_DIV(TASK_BYTES, panel_bytes(part));
    mr_pool_run(pool, MR_CEIL_DIV(loader->n_panels, loader->task_panels), load_panels, loader);
}

bool mr_loader_run(mr_loader *loader, mr_pool *pool, mr_loaded *loaded, mr_error *err) {
    size_t buffer_bytes = (size_t)mr_pool_size(pool) * loader->largest_panel_bytes;
    *loaded = (mr_loaded){mr_map(loader->memory_bytes, "the weights", err), .bytes = loader->memory_bytes};
    loader->buffers = loaded->memory ? mr_map(buffer_bytes, "reading the weights", err) : NULL;
    if (!loader->buffers) return false;
    loader->err = err;
    for (size_t i = 0, at = 0; i < loader->n_parts && !loader->failed; i++) {
        load_part(loader, &loader->parts[i], loaded->memory + at, pool);
        at += loaded_bytes(&loader->parts[i]);
    }
    mr_unmap(loader->buffers, buffer_bytes);
    loaded->hash = loader->hash;
    return !loader->failed;
}
