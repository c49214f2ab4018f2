#include "rpc/speed.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "kernels/matrix.h"

enum { DEPTH = 1024, ROWS = 48, TASKS_PER_THREAD = 16, MEASURE_NS = 30000000, NOTE_BYTES = 32 };

/* Other tenants only ever slow a machine, and by a third at times. */
#define FASTER 1.15
#define SLOWER 0.5

typedef struct {
    const mr_kernels *kernels;
    const uint8_t *panel;
    const mr_activations *rows;
} trial;

static void multiply(void *context, int task, int thread) {
    (void)task, (void)thread;
    const trial *work = context;
    alignas(MR_CACHE_LINE) float out[ROWS][MR_PANEL];
    work->kernels->multiply_quantized(
        &(mr_quantized_product){MR_TYPE_Q4_0, work->panel, DEPTH, work->rows, ROWS, ROWS, (float *)out});
}

/* Integer products take as long whatever they hold, so zeros will do. */
static double measure(const mr_kernels *kernels, mr_pool *pool) {
    const size_t n_rows = (size_t)ROWS * DEPTH / MR_GROUP;
    const size_t bytes =
        n_rows * sizeof(mr_activations) + 2 * mr_matrix_shape(MR_TYPE_Q4_0, DEPTH, 1).panel_bytes;
    mr_error ignored;
    mr_activations *memory = mr_map(bytes, "a trial", &ignored);
    if (!memory) mr_out_of_memory();
    memset(memory, 0, bytes);
    trial work = {kernels, (const uint8_t *)(memory + n_rows), memory};
    const int n_tasks = TASKS_PER_THREAD * mr_pool_size(pool);
    int64_t best_ns = INT64_MAX;
    for (int64_t start_ns = mr_clock_ns(), end_ns = start_ns + MEASURE_NS; start_ns < end_ns;) {
        mr_pool_run(pool, n_tasks, multiply, &work);
        const int64_t took_ns = mr_clock_ns() - start_ns;
        best_ns = MR_MIN(best_ns, took_ns);
        start_ns += took_ns;
    }
    mr_unmap(memory, bytes);
    return 1e9 * DEPTH * ROWS * MR_PANEL * n_tasks / (double)MR_MAX(best_ns, 1);
}

bool mr_speed_note_stands(double noted, double measured) {
    return measured > noted * SLOWER && measured < noted * FASTER;
}

uint64_t mr_speed_measure(const mr_kernels *kernels, mr_pool *pool, const char *folder) {
    double speed = measure(kernels, pool);
    if (!folder) return (uint64_t)speed;
    char *path = mr_sprintf("%s/speed-%s-%d", folder, kernels->name, mr_pool_size(pool));
    mr_buf note = {0};
    mr_error ignored; /* without a note, a layer may move */
    const double noted =
        mr_file_read(path, NOTE_BYTES, &note, &ignored) ? strtod(mr_buf_str(&note).data, NULL) : 0;
    if (mr_speed_note_stands(noted, speed)) {
        speed = noted;
    } else if (mr_file_make_folders(folder, &ignored)) {
        mr_buf_truncate(&note, 0);
        mr_buf_printf(&note, "%llu\n", (unsigned long long)speed);
        (void)mr_file_write(path, mr_buf_str(&note), &ignored);
    }
    mr_buf_free(&note);
    free(path);
    return (uint64_t)speed;
}
