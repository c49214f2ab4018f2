#include "engine/kv.h"

#include <string.h>

#include "base/alloc.h"

_Static_assert(MR_PAGE_TOKENS == MR_PANEL, "a page's keys are one panel");

typedef struct {
    uint16_t values[MR_PANEL][MR_PANEL];
} f16_square;

struct mr_kv {
    const mr_kernels *kernels;
    mr_kv_type types[2]; /* by half */
    size_t n_layers, n_kv_heads;
    size_t n_squares; /* in a half */
    size_t key_bytes, head_bytes;
    uint8_t *memory;
    size_t memory_bytes;
};

static size_t half_bytes(const mr_arch *arch, mr_kv_type type) {
    return (size_t)MR_CEIL_DIV(arch->head_size, MR_PANEL) *
           (type == MR_KV_F16 ? sizeof(f16_square) : sizeof(mr_byte_square));
}

static size_t head_bytes(const mr_arch *arch, mr_kv_types types) {
    return half_bytes(arch, types.keys) + half_bytes(arch, types.values);
}

static size_t kept_layers(const mr_arch *arch, int n_layers) {
    return arch->traits.is_encoder ? 1 : (size_t)n_layers;
}

size_t mr_kv_token_bytes(const mr_arch *arch, int n_layers, mr_kv_types types) {
    return kept_layers(arch, n_layers) * (size_t)arch->n_kv_heads * head_bytes(arch, types) / MR_PAGE_TOKENS;
}

mr_kv *mr_kv_create(const mr_kernels *kernels, const mr_arch *arch, int n_layers, mr_stage_limits limits,
                    mr_error *err) {
    size_t bytes =
        (size_t)limits.n_pages * MR_PAGE_TOKENS * mr_kv_token_bytes(arch, n_layers, limits.kv_types);
    uint8_t *memory = mr_map(bytes, "the KV cache (lower --kv-tokens or --ctx-size)", err);
    if (!memory) return NULL;
    mr_kv *kv = mr_alloc(1, sizeof *kv);
    *kv = (mr_kv){
        .kernels = kernels,
        .types = {limits.kv_types.keys, limits.kv_types.values},
        .n_layers = kept_layers(arch, n_layers),
        .n_kv_heads = (size_t)arch->n_kv_heads,
        .n_squares = (size_t)MR_CEIL_DIV(arch->head_size, MR_PANEL),
        .key_bytes = half_bytes(arch, limits.kv_types.keys),
        .head_bytes = head_bytes(arch, limits.kv_types),
        .memory = memory,
        .memory_bytes = bytes,
    };
    return kv;
}

void mr_kv_destroy(mr_kv *kv) {
    if (!kv) return;
    mr_unmap(kv->memory, kv->memory_bytes);
    free(kv);
}

static void *find(const mr_kv *kv, mr_kv_address at) {
    size_t layer = kv->n_layers > 1 ? (size_t)at.layer : 0;
    size_t head = ((size_t)at.page * kv->n_layers + layer) * kv->n_kv_heads + (size_t)at.kv_head;
    return kv->memory + head * kv->head_bytes + (at.half == MR_VALUES ? kv->key_bytes : 0);
}

static void store_f16(const mr_kv *kv, f16_square *square, mr_kv_half half, int slot, const float *x) {
    uint16_t column[MR_PANEL];
    kv->kernels->to_f16(half == MR_KEYS ? column : square->values[slot], x, MR_PANEL);
    for (int i = 0; half == MR_KEYS && i < MR_PANEL; i++) square->values[i][slot] = column[i];
}

static void store_bytes(const mr_kv *kv, mr_byte_square *square, mr_kv_half half, int slot, const float *x) {
    mr_activations block;
    float scale[MR_PANEL] = {0};
    uint16_t finite[MR_PANEL];
    kv->kernels->quantize(MR_TYPE_Q8_0, x, MR_PANEL, &block, 1);
    scale[0] = block.scales[0];
    kv->kernels->to_f16(finite, scale, MR_PANEL);
    square->scales[slot] = finite[0];
    if (half == MR_VALUES) memcpy(square->codes[slot], block.codes, MR_PANEL);
    for (int i = 0; half == MR_KEYS && i < MR_PANEL; i++) square->codes[i][slot] = block.codes[i];
}

void mr_kv_store(const mr_kv *kv, mr_kv_address at, int slot, const float *head) {
    void *squares = find(kv, at);
    for (size_t i = 0; i < kv->n_squares; i++, head += MR_PANEL) {
        if (kv->types[at.half] == MR_KV_F16) {
            store_f16(kv, (f16_square *)squares + i, at.half, slot, head);
        } else {
            store_bytes(kv, (mr_byte_square *)squares + i, at.half, slot, head);
        }
    }
}

/* A slot is a column of a square of keys, and a row of one of values. */
static void copy_slots(void *to, const void *from, mr_kv_half half, size_t n_slots, size_t value_bytes) {
    const size_t row_bytes = MR_PANEL * value_bytes;
    if (half == MR_VALUES) memcpy(to, from, n_slots * row_bytes);
    for (size_t at = 0; half == MR_KEYS && at < MR_PANEL * row_bytes; at += row_bytes)
        memcpy((uint8_t *)to + at, (const uint8_t *)from + at, n_slots * value_bytes);
}

void mr_kv_copy(const mr_kv *kv, mr_kv_address from, int32_t to_page, int n_slots) {
    const void *source = find(kv, from);
    void *target = find(kv, (mr_kv_address){to_page, from.layer, from.kv_head, from.half});
    for (size_t i = 0; source != target && i < kv->n_squares; i++) {
        if (kv->types[from.half] == MR_KV_F16) {
            copy_slots((f16_square *)target + i, (const f16_square *)source + i, from.half, (size_t)n_slots,
                       sizeof(uint16_t));
        } else {
            const mr_byte_square *in = (const mr_byte_square *)source + i;
            mr_byte_square *out = (mr_byte_square *)target + i;
            memcpy(out->scales, in->scales, (size_t)n_slots * sizeof *in->scales);
            copy_slots(out->codes, in->codes, from.half, (size_t)n_slots, 1);
        }
    }
}

mr_kv_panels mr_kv_read(const mr_kv *kv, mr_kv_address at, mr_kv_address next, float *scratch) {
    if (kv->types[at.half] == MR_KV_F16)
        return (mr_kv_panels){MR_TYPE_F16, find(kv, at), find(kv, next), sizeof(f16_square)};
    const mr_byte_square *squares = find(kv, at), *ahead = find(kv, next);
    for (size_t i = 0; i < kv->n_squares; i++)
        kv->kernels->widen(scratch + i * MR_PANEL * MR_PANEL, squares + i, at.half == MR_KEYS, ahead + i);
    return (mr_kv_panels){MR_TYPE_F32, (uint8_t *)scratch, (uint8_t *)scratch,
                          sizeof(float[MR_PANEL][MR_PANEL])};
}
