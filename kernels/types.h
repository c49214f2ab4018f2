/* The types of tensor that model files hold, numbered as GGUF numbers them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    MR_TYPE_F32 = 0,
    MR_TYPE_F16 = 1,
    MR_TYPE_Q4_0 = 2,
    MR_TYPE_Q4_1 = 3,
    MR_TYPE_Q5_0 = 6,
    MR_TYPE_Q5_1 = 7,
    MR_TYPE_Q8_0 = 8,
    MR_TYPE_Q4_K = 12,
    MR_TYPE_Q5_K = 13,
    MR_TYPE_Q6_K = 14,
    MR_TYPE_IQ4_NL = 20,
    MR_TYPE_BF16 = 30,
} mr_type;

typedef struct {
    mr_type type;
    const char *name;
    int block_values; /* a row is a whole number of blocks */
    int block_bytes;
} mr_type_info;

/* NULL for a type that we cannot compute with. */
const mr_type_info *mr_type_find(uint32_t id);

/* Whether all of these values, which are whole blocks, are finite numbers. */
bool mr_type_is_finite(mr_type type, const uint8_t *bytes, size_t size);

size_t mr_type_row_bytes(mr_type type, size_t n_values);
