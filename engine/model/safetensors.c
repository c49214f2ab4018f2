#include "engine/model/safetensors.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "engine/model/json_file.h"
#include "engine/model/names.h"
#include "engine/model/wrong_file.h"

#define MAX_OFFSET ((int64_t)1 << 53) /* up to here, a double holds every whole number */

typedef struct {
    char *path;
    int fd;
    uint64_t file_bytes, data_offset;
} shard_file;

struct mr_safetensors {
    shard_file *shards;
    size_t n_shards;
    mr_safetensor *tensors;
    size_t n_tensors, capacity;
};

static bool collect_shards(json_t *map, json_t *shards, mr_error *err) {
    const char *tensor = NULL;
    json_t *value = NULL;
    json_object_foreach(map, tensor, value) {
        const char *name = json_string_value(value);
        if (!name || !name[0] || name[0] == '.' || strchr(name, '/')) {
            return mr_fail(err, MR_BAD_INPUT, "%s does not put %s in a file of the same folder",
                           MR_SAFETENSORS_INDEX, tensor);
        }
        json_object_set_new(shards, name, json_true());
    }
    if (json_object_size(shards) > MR_MAX_MODEL_PARTS) {
        return mr_fail(err, MR_BAD_INPUT, "%s names over %d files", MR_SAFETENSORS_INDEX, MR_MAX_MODEL_PARTS);
    }
    return json_object_size(shards) ||
           mr_fail(err, MR_BAD_INPUT, "%s has no weight_map", MR_SAFETENSORS_INDEX);
}

json_t *mr_safetensors_shards(const char *folder, mr_error *err) {
    json_t *index = mr_json_file_load(folder, MR_SAFETENSORS_INDEX, err), *shards = json_object();
    if (!index || !collect_shards(json_object_get(index, "weight_map"), shards, err)) {
        json_decref(shards);
        shards = NULL;
    }
    json_decref(index);
    return shards;
}

static bool cut_off(const shard_file *shard, mr_error *err) {
    return mr_fail(err, MR_BAD_INPUT, "the file is cut off after %" PRIu64 " bytes: download it again",
                   shard->file_bytes);
}

static bool read_header_size(shard_file *shard, uint64_t *size, mr_error *err) {
    char bytes[MR_WRONG_FILE_HEAD_BYTES] = {0};
    mr_str head = {bytes, MR_MIN(sizeof bytes, shard->file_bytes)};
    if (!mr_file_read_at(shard->fd, "the file", 0, head.size, bytes, err)) return false;
    memcpy(size, bytes, sizeof *size);
    if (*size == 0 || *size > MR_MAX_MODEL_HEADER_BYTES) {
        const char *description = mr_wrong_file_describe(head);
        if (description && bytes[sizeof *size] != '{') {
            return mr_fail(err, MR_BAD_INPUT, "not a safetensors file: it is %s", description);
        }
        return mr_fail(err, MR_BAD_INPUT, "not a safetensors file: its header is empty, or over %d MiB",
                       MR_MAX_MODEL_HEADER_BYTES >> 20);
    }
    shard->data_offset = sizeof *size + *size;
    return shard->data_offset <= shard->file_bytes || cut_off(shard, err);
}

static json_t *read_header(shard_file *shard, mr_error *err) {
    uint64_t size = 0;
    if (!read_header_size(shard, &size, err)) return NULL;
    char *text = mr_alloc(size, 1);
    json_t *header = NULL;
    if (mr_file_read_at(shard->fd, "the file", sizeof size, size, text, err)) {
        header = mr_json_file_parse((mr_str){text, size}, err);
        if (!header) mr_error_prefix(err, "the header is corrupt");
    }
    free(text);
    return header;
}

/* Checkpoints also hold masks and indices, which conversion passes over, so another type is no error yet. */
static bool parse_type(const json_t *entry, mr_safetensor *tensor, mr_error *err) {
    static const mr_type types[] = {MR_TYPE_F32, MR_TYPE_F16, MR_TYPE_BF16};
    const char *name = json_string_value(json_object_get(entry, "dtype"));
    if (!name) return mr_json_refuse(entry, "dtype", err);
    for (size_t i = 0; i < MR_COUNT(types); i++) {
        tensor->type = types[i];
        if (strcmp(name, mr_type_find(types[i])->name) == 0) return true;
    }
    tensor->unsupported_dtype = mr_strdup(name);
    return true;
}

static bool parse_shape(const json_t *entry, mr_safetensor *tensor, mr_error *err) {
    const json_t *shape = json_object_get(entry, "shape");
    bool ok = json_is_array(shape);
    tensor->columns = tensor->rows = 1;
    for (size_t i = 0; ok && i < json_array_size(shape); i++) {
        tensor->rows *= tensor->columns;
        ok = tensor->rows <= MR_MAX_TENSOR_SIDE &&
             mr_json_whole(json_array_get(shape, i), MR_MAX_TENSOR_SIDE, &tensor->columns);
    }
    return ok || mr_json_refuse(entry, "shape", err);
}

static bool parse_offsets(const json_t *entry, const shard_file *shard, mr_safetensor *tensor,
                          mr_error *err) {
    const json_t *offsets = json_object_get(entry, "data_offsets");
    int64_t begin = 0, end = 0;
    int64_t bytes = (int64_t)mr_type_row_bytes(tensor->type, (size_t)tensor->columns) * tensor->rows;
    if (!mr_json_whole(json_array_get(offsets, 0), MAX_OFFSET, &begin) ||
        !mr_json_whole(json_array_get(offsets, 1), MAX_OFFSET, &end) || end < begin ||
        (!tensor->unsupported_dtype && end - begin != bytes)) {
        return mr_fail(err, MR_BAD_INPUT, "the file is corrupt: data_offsets does not fit the shape");
    }
    tensor->offset = shard->data_offset + (uint64_t)begin;
    tensor->bytes = (uint64_t)(end - begin);
    return shard->data_offset + (uint64_t)end <= shard->file_bytes || cut_off(shard, err);
}

static bool add_tensors(mr_safetensors *weights, size_t shard, json_t *header, mr_error *err) {
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach(header, name, entry) {
        if (strcmp(name, "__metadata__") == 0) continue;
        if (weights->n_tensors == MR_MAX_MODEL_TENSORS) {
            return mr_fail(err, MR_BAD_INPUT, "the model has over %d tensors", MR_MAX_MODEL_TENSORS);
        }
        weights->tensors =
            mr_grow(weights->tensors, &weights->capacity, weights->n_tensors + 1, sizeof *weights->tensors);
        mr_safetensor *tensor = &weights->tensors[weights->n_tensors++];
        *tensor = (mr_safetensor){.name = mr_strdup(name), .shard = shard};
        if (!parse_type(entry, tensor, err) || !parse_shape(entry, tensor, err) ||
            !parse_offsets(entry, &weights->shards[shard], tensor, err)) {
            return mr_fail_in(err, "tensor %s", name);
        }
    }
    return true;
}

static int compare_places(const void *a, const void *b) {
    const mr_safetensor *left = a, *right = b;
    if (left->offset != right->offset) return left->offset > right->offset ? 1 : -1;
    return (left->bytes > right->bytes) - (left->bytes < right->bytes);
}

/* Tensors that shared bytes would let a small file fill a disk. */
static bool check_apart(mr_safetensor *tensors, size_t count, mr_error *err) {
    qsort(tensors, count, sizeof *tensors, compare_places);
    for (size_t i = 1; i < count; i++) {
        if (tensors[i - 1].offset + tensors[i - 1].bytes <= tensors[i].offset) continue;
        return mr_fail(err, MR_BAD_INPUT, "the file is corrupt: tensors %s and %s overlap",
                       tensors[i - 1].name, tensors[i].name);
    }
    return true;
}

static bool add_shard(mr_safetensors *weights, const char *folder, const char *name, mr_error *err) {
    size_t index = weights->n_shards++;
    weights->shards = mr_realloc(weights->shards, weights->n_shards, sizeof *weights->shards);
    shard_file *shard = &weights->shards[index];
    *shard = (shard_file){.path = mr_sprintf("%s/%s", folder, name)};
    shard->fd = mr_file_open(shard->path, &shard->file_bytes, err);
    if (shard->fd < 0) return false;
    json_t *header = read_header(shard, err);
    size_t first = weights->n_tensors;
    bool ok = header && add_tensors(weights, index, header, err) &&
              check_apart(weights->tensors + first, weights->n_tensors - first, err);
    json_decref(header);
    return ok || mr_fail_in(err, "%s", name);
}

static bool add_shards(mr_safetensors *weights, const char *folder, mr_error *err) {
    if (mr_folder_has(folder, MR_SAFETENSORS_FILE))
        return add_shard(weights, folder, MR_SAFETENSORS_FILE, err);
    if (!mr_folder_has(folder, MR_SAFETENSORS_INDEX)) {
        return mr_fail(err, MR_BAD_INPUT, "there is no %s or %s: weights in other formats are not supported",
                       MR_SAFETENSORS_FILE, MR_SAFETENSORS_INDEX);
    }
    json_t *shards = mr_safetensors_shards(folder, err);
    bool ok = shards != NULL;
    for (void *at = json_object_iter(shards); ok && at; at = json_object_iter_next(shards, at)) {
        ok = add_shard(weights, folder, json_object_iter_key(at), err);
    }
    json_decref(shards);
    return ok;
}

mr_safetensors *mr_safetensors_open(const char *folder, mr_error *err) {
    mr_safetensors *weights = mr_alloc(1, sizeof *weights);
    weights->tensors = mr_grow(NULL, &weights->capacity, 1, sizeof *weights->tensors);
    if (add_shards(weights, folder, err) &&
        mr_names_sort(weights->tensors, weights->n_tensors, sizeof *weights->tensors, "tensors", err)) {
        return weights;
    }
    mr_safetensors_close(weights);
    return NULL;
}

void mr_safetensors_close(mr_safetensors *weights) {
    if (!weights) return;
    for (size_t i = 0; i < weights->n_shards; i++) {
        if (weights->shards[i].fd >= 0) close(weights->shards[i].fd);
        free(weights->shards[i].path);
    }
    for (size_t i = 0; i < weights->n_tensors; i++) {
        free(weights->tensors[i].name);
        free(weights->tensors[i].unsupported_dtype);
    }
    free(weights->shards);
    free(weights->tensors);
    free(weights);
}

const mr_safetensor *mr_safetensors_list(const mr_safetensors *weights, size_t *count) {
    *count = weights->n_tensors;
    return weights->tensors;
}

const mr_safetensor *mr_safetensors_find(const mr_safetensors *weights, const char *name) {
    return mr_names_find(weights->tensors, weights->n_tensors, sizeof *weights->tensors, name);
}

mr_file_place mr_safetensors_place(const mr_safetensors *weights, const mr_safetensor *tensor) {
    const shard_file *shard = &weights->shards[tensor->shard];
    return (mr_file_place){shard->fd, shard->path, tensor->offset};
}
