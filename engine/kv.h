/* A stage's keys and values.
 *
 * They lie as [page][layer][KV head][keys, values], so that memory is touched only for pages in use. Both
 * halves are panels as the kernels take them: keys are [head_size][32 positions], and values are
 * [32 positions][32] for each 32 of a head. Either way a half is a run of squares of 32 by 32, in F16 or in
 * 8 bits. Every value is finite, whatever was stored, and so is a slot that was never written.
 *
 * An encoder needs a layer's keys and values only while that layer runs, so its layers share one place. */
#pragma once

#include "engine/model/arch.h"
#include "engine/stage.h"
#include "kernels/kernels.h"

typedef enum { MR_KEYS, MR_VALUES } mr_kv_half;

typedef struct {
    int32_t page;
    int layer, kv_head;
    mr_kv_half half;
} mr_kv_address;

typedef struct mr_kv mr_kv;

size_t mr_kv_token_bytes(const mr_arch *arch, int n_layers, mr_kv_types types);

mr_kv *mr_kv_create(const mr_kernels *kernels, const mr_arch *arch, int n_layers, mr_stage_limits limits,
                    mr_error *err);
void mr_kv_destroy(mr_kv *kv);

/* `head` is padded with zeros to whole panels. Threads may store different slots or addresses at once. */
void mr_kv_store(const mr_kv *kv, mr_kv_address at, int slot, const float *head);

/* Copies a page's first slots to the same place in another. */
void mr_kv_copy(const mr_kv *kv, mr_kv_address from, int32_t to_page, int n_slots);

/* A half as the panels of products, one after another. */
typedef struct {
    mr_type type;
    const uint8_t *data;
    const uint8_t *next; /* as much again, for the products to prefetch */
    size_t square_bytes;
} mr_kv_panels;

/* 8 bits are widened into `scratch`, which holds a page of padded heads. `next` will be read after this. */
mr_kv_panels mr_kv_read(const mr_kv *kv, mr_kv_address at, mr_kv_address next, float *scratch);
