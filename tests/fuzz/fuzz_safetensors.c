/* A safetensors file or, before a mark, an index that may name it. Whatever opens can be read in full. */
#include <string.h>

#include "base/alloc.h"
#include "engine/model/safetensors.h"
#include "tests/fuzz/folder.h"

#define MARK "<SHARD>"
#define HEADER                                                                                               \
    "{\"__metadata__\":{},\"a\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[0,4]},"                   \
    "\"b\":{\"dtype\":\"BF16\",\"shape\":[2,3],\"data_offsets\":[4,16]},"                                    \
    "\"c\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[16,24]}}"

static void read_tensors(const mr_safetensors *weights, size_t input_bytes) {
    size_t count = 0;
    uint64_t total = 0;
    const mr_safetensor *all = mr_safetensors_list(weights, &count);
    for (const mr_safetensor *tensor = all; tensor < all + count; tensor++) {
        total += tensor->bytes;
        fuzz_check(total <= input_bytes && mr_safetensors_find(weights, tensor->name) == tensor);
        fuzz_check(tensor->unsupported_dtype ||
                   tensor->bytes ==
                       mr_type_row_bytes(tensor->type, (size_t)(tensor->rows * tensor->columns)));
        mr_error err;
        mr_file_place place = mr_safetensors_place(weights, tensor);
        char *bytes = mr_alloc(tensor->bytes + 1, 1);
        fuzz_check(mr_file_read_at(place.fd, place.path, place.offset, tensor->bytes, bytes, &err));
        free(bytes);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mr_str shard = {size ? (const char *)data : "", size}, first = fuzz_next(&shard, MR_STR(MARK)),
           none = {0};
    fuzz_put(MR_SAFETENSORS_FILE, shard.data ? none : first);
    fuzz_put(MR_SAFETENSORS_INDEX, shard.data ? first : none);
    fuzz_put("shard", shard);
    mr_error err;
    mr_safetensors *weights = mr_safetensors_open(fuzz_folder(), &err);
    if (weights) read_tensors(weights, size);
    mr_safetensors_close(weights);
    return 0;
}

void fuzz_seeds(void (*add)(mr_str input)) {
    static const char *const starts[] = {"", "{\"weight_map\":{\"a\":\"shard\",\"b\":\"shard\"}}" MARK};
    for (size_t i = 0; i < MR_COUNT(starts); i++) {
        mr_buf seed = {0};
        uint64_t size = strlen(HEADER);
        mr_buf_add_text(&seed, starts[i]);
        mr_buf_add(&seed, &size, sizeof size);
        mr_buf_add_text(&seed, HEADER "twenty-four bytes of it.");
        add(mr_buf_str(&seed));
        mr_buf_free(&seed);
    }
}
