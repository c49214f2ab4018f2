/* The tile instructions in plain C, after Intel's manual. Where the CPU would fault, they abort. */
#include "tests/kernels/emulated.h"

#include <stdbool.h>
#include <stdlib.h>

enum { N_TILES = 8, MOST_ROWS = 16, MOST_BYTES = 64, BYTES_AT = 16, ROWS_AT = 48 };

typedef struct {
    size_t n_rows, n_bytes; /* both 0 until it is configured */
    uint8_t data[MOST_ROWS][MOST_BYTES];
} tile_register;

static tile_register registers[N_TILES];

static void require(bool condition) {
    if (!condition) abort();
}

static tile_register *configured(int index) {
    require(registers[index].n_rows > 0);
    return &registers[index];
}

static void emulate_configure(const uint8_t config[64]) {
    uint8_t reserved[64];
    memcpy(reserved, config, sizeof reserved);
    require(config[0] == 1);
    reserved[0] = 0;
    for (size_t i = 0; i < N_TILES; i++) {
        const uint8_t *bytes = &config[BYTES_AT + 2 * i];
        registers[i] = (tile_register){.n_rows = config[ROWS_AT + i], .n_bytes = bytes[0] + 256U * bytes[1]};
        require(registers[i].n_rows <= MOST_ROWS && registers[i].n_bytes <= MOST_BYTES);
        reserved[ROWS_AT + i] = reserved[BYTES_AT + 2 * i] = 0;
    }
    require(memcmp(reserved, (uint8_t[64]){0}, sizeof reserved) == 0);
}

static void emulate_load(tile_register *to, const uint8_t *from, size_t stride) {
    for (size_t r = 0; r < to->n_rows; r++) memcpy(to->data[r], from + r * stride, to->n_bytes);
}

static void emulate_store(const tile_register *from, uint8_t *to, size_t stride) {
    for (size_t r = 0; r < from->n_rows; r++) memcpy(to + r * stride, from->data[r], from->n_bytes);
}

static void emulate_dot(tile_register *sums, const tile_register *a, const tile_register *b,
                        bool b_is_signed) {
    require(sums != a && sums != b && a != b);
    require(sums->n_rows == a->n_rows && sums->n_bytes == b->n_bytes && a->n_bytes == 4 * b->n_rows);
    for (size_t r = 0; r < sums->n_rows; r++) {
        for (size_t at = 0; at < sums->n_bytes; at += 4) {
            int32_t sum;
            memcpy(&sum, &sums->data[r][at], sizeof sum);
            for (size_t i = 0; i < a->n_bytes; i++) {
                uint8_t weight = b->data[i / 4][at + i % 4];
                sum += (int8_t)a->data[r][i] * (b_is_signed ? (int8_t)weight : weight);
            }
            memcpy(&sums->data[r][at], &sum, sizeof sum);
        }
    }
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these stand in for the compiler's
#undef _tile_zero
#undef _tile_loadd
#undef _tile_stored
#undef _tile_dpbssd
#undef _tile_dpbsud
#define _tile_loadconfig(config) emulate_configure((const uint8_t *)(config))
#define _tile_release() memset(registers, 0, sizeof registers)
#define _tile_zero(t) memset(configured(t)->data, 0, sizeof registers->data)
#define _tile_loadd(t, from, stride) emulate_load(configured(t), (const uint8_t *)(from), stride)
#define _tile_stored(t, to, stride) emulate_store(configured(t), (uint8_t *)(to), stride)
#define _tile_dpbssd(sums, a, b) emulate_dot(configured(sums), configured(a), configured(b), true)
#define _tile_dpbsud(sums, a, b) emulate_dot(configured(sums), configured(a), configured(b), false)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#define mr_kernels_amx emulated_amx
#include "kernels/x86/amx.c" // NOLINT(bugprone-suspicious-include): the same source, on other intrinsics
