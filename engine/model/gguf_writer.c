#include "engine/model/gguf_writer.h"

#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "engine/model/gguf_format.h"

struct mr_gguf_writer {
    mr_buf keys, shapes; /* the header's two lists, encoded */
    size_t n_keys;
    uint64_t *tensor_bytes;
    size_t n_tensors, capacity;
    uint64_t data_bytes; /* of all tensors, with their padding */

    mr_new_file *file;
    uint64_t file_bytes;
    size_t current;         /* the tensor being written */
    uint64_t current_bytes; /* how much of it is written */
};

mr_gguf_writer *mr_gguf_writer_create(void) {
    return mr_alloc(1, sizeof(mr_gguf_writer));
}

void mr_gguf_writer_destroy(mr_gguf_writer *writer) {
    if (!writer) return;
    mr_new_file_destroy(writer->file);
    mr_buf_free(&writer->keys);
    mr_buf_free(&writer->shapes);
    free(writer->tensor_bytes);
    free(writer);
}

static void add_u32(mr_buf *out, uint32_t value) {
    mr_buf_add(out, &value, sizeof value);
}

static void add_u64(mr_buf *out, uint64_t value) {
    mr_buf_add(out, &value, sizeof value);
}

static void add_string(mr_buf *out, mr_str text) {
    add_u64(out, text.size);
    mr_buf_add_str(out, text);
}

/* Both return where the value goes. */
static mr_buf *start_key(mr_gguf_writer *writer, const char *key, mr_gguf_kind kind) {
    writer->n_keys++;
    add_string(&writer->keys, mr_str_of(key));
    add_u32(&writer->keys, kind);
    return &writer->keys;
}

static mr_buf *start_array(mr_gguf_writer *writer, const char *key, mr_gguf_kind kind, size_t count) {
    mr_buf *out = start_key(writer, key, MR_GGUF_ARRAY);
    add_u32(out, kind);
    add_u64(out, count);
    return out;
}

void mr_gguf_put_u32(mr_gguf_writer *writer, const char *key, uint32_t value) {
    add_u32(start_key(writer, key, MR_GGUF_U32), value);
}

void mr_gguf_put_f32(mr_gguf_writer *writer, const char *key, float value) {
    mr_buf_add(start_key(writer, key, MR_GGUF_F32), &value, sizeof value);
}

void mr_gguf_put_bool(mr_gguf_writer *writer, const char *key, bool value) {
    mr_buf_add_byte(start_key(writer, key, MR_GGUF_BOOL), value);
}

void mr_gguf_put_string(mr_gguf_writer *writer, const char *key, mr_str value) {
    add_string(start_key(writer, key, MR_GGUF_STRING), value);
}

void mr_gguf_put_strings(mr_gguf_writer *writer, const char *key, const mr_str *values, size_t count) {
    mr_buf *out = start_array(writer, key, MR_GGUF_STRING, count);
    for (size_t i = 0; i < count; i++) add_string(out, values[i]);
}

void mr_gguf_put_ints(mr_gguf_writer *writer, const char *key, const int32_t *values, size_t count) {
    mr_buf_add(start_array(writer, key, MR_GGUF_I32, count), values, count * sizeof *values);
}

void mr_gguf_put_floats(mr_gguf_writer *writer, const char *key, const float *values, size_t count) {
    mr_buf_add(start_array(writer, key, MR_GGUF_F32, count), values, count * sizeof *values);
}

static bool starts_with_any(const char *name, const char *const *starts) {
    while (*starts && strncmp(name, *starts, strlen(*starts)) != 0) starts++;
    return *starts != NULL;
}

static int compare_places(const void *a, const void *b) {
    size_t left = ((const mr_gguf_key *)a)->start, right = ((const mr_gguf_key *)b)->start;
    return (left > right) - (left < right);
}

static void copy_key(mr_gguf_writer *writer, const mr_gguf *gguf, const mr_gguf_key *key) {
    mr_buf_add(&writer->keys, gguf->header.data + key->start, key->end - key->start);
    writer->n_keys++;
}

void mr_gguf_put_keys_of(mr_gguf_writer *writer, const mr_gguf *gguf, const char *const *dropped) {
    static const char *const layout[] = {"general.alignment", "split.", NULL};
    mr_gguf_key *keys = mr_alloc(gguf->n_keys, sizeof *keys);
    memcpy(keys, gguf->keys, gguf->n_keys * sizeof *keys);
    qsort(keys, gguf->n_keys, sizeof *keys, compare_places);
    for (const mr_gguf_key *key = keys; key < keys + gguf->n_keys; key++) {
        if (!starts_with_any(key->name, layout) && !starts_with_any(key->name, dropped))
            copy_key(writer, gguf, key);
    }
    free(keys);
}

void mr_gguf_put_tensor(mr_gguf_writer *writer, const char *name, mr_type type, int64_t columns,
                        int64_t rows) {
    mr_buf *out = &writer->shapes;
    add_string(out, mr_str_of(name));
    add_u32(out, rows == 1 ? 1 : 2);
    add_u64(out, (uint64_t)columns);
    if (rows != 1) add_u64(out, (uint64_t)rows);
    add_u32(out, type);
    add_u64(out, writer->data_bytes);

    uint64_t bytes = mr_type_row_bytes(type, (size_t)columns) * (uint64_t)rows;
    writer->tensor_bytes =
        mr_grow(writer->tensor_bytes, &writer->capacity, writer->n_tensors + 1, sizeof bytes);
    writer->tensor_bytes[writer->n_tensors++] = bytes;
    writer->data_bytes += MR_ROUND_UP(bytes, MR_GGUF_ALIGNMENT);
}

static bool append(mr_gguf_writer *writer, const void *bytes, size_t size, mr_error *err) {
    writer->file_bytes += size;
    return mr_new_file_write(writer->file, bytes, size, err);
}

static bool align(mr_gguf_writer *writer, mr_error *err) {
    static const char zeros[MR_GGUF_ALIGNMENT] = {0};
    return append(writer, zeros, MR_ROUND_UP(writer->file_bytes, MR_GGUF_ALIGNMENT) - writer->file_bytes,
                  err);
}

void mr_gguf_writer_header(const mr_gguf_writer *writer, mr_buf *out) {
    mr_buf_add_text(out, MR_GGUF_MAGIC);
    add_u32(out, MR_GGUF_VERSION);
    add_u64(out, writer->n_tensors);
    add_u64(out, writer->n_keys);
    mr_buf_add_str(out, mr_buf_str(&writer->keys));
    mr_buf_add_str(out, mr_buf_str(&writer->shapes));
}

void mr_gguf_write_outline(const mr_gguf *gguf, const char *const *kept, mr_buf *out) {
    mr_gguf_writer *writer = mr_gguf_writer_create();
    for (const mr_gguf_key *key = gguf->keys; key < gguf->keys + gguf->n_keys; key++) {
        if (starts_with_any(key->name, kept)) copy_key(writer, gguf, key);
    }
    for (const mr_gguf_tensor *tensor = gguf->tensors; tensor < gguf->tensors + gguf->n_tensors; tensor++)
        mr_gguf_put_tensor(writer, tensor->name, tensor->type, tensor->columns, tensor->rows);
    mr_gguf_writer_header(writer, out);
    mr_gguf_writer_destroy(writer);
}

bool mr_gguf_writer_start(mr_gguf_writer *writer, const char *path, mr_error *err) {
    writer->file = mr_new_file_create(path, err);
    if (!writer->file) return false;
    mr_buf header = {0};
    mr_gguf_writer_header(writer, &header);
    uint64_t bytes = MR_ROUND_UP(header.size, MR_GGUF_ALIGNMENT) + writer->data_bytes;
    bool ok = mr_new_file_reserve(writer->file, bytes, err) &&
              append(writer, header.data, header.size, err) && align(writer, err);
    mr_buf_free(&header);
    return ok;
}

bool mr_gguf_writer_write(mr_gguf_writer *writer, const void *bytes, size_t size, mr_error *err) {
    for (size_t done = 0; done < size;) {
        if (writer->current == writer->n_tensors) {
            return mr_fail(err, MR_BAD_INPUT, "more bytes were written than the model's tensors hold");
        }
        uint64_t left = writer->tensor_bytes[writer->current] - writer->current_bytes;
        size_t piece = MR_MIN(size - done, left);
        if (!append(writer, (const char *)bytes + done, piece, err)) return false;
        done += piece;
        writer->current_bytes += piece;
        if (piece < left) break;
        writer->current++;
        writer->current_bytes = 0;
        if (!align(writer, err)) return false;
    }
    return true;
}

bool mr_gguf_writer_finish(mr_gguf_writer *writer, mr_error *err) {
    if (writer->current < writer->n_tensors) {
        return mr_fail(err, MR_BAD_INPUT, "only %zu of the model's %zu tensors were written", writer->current,
                       writer->n_tensors);
    }
    return mr_new_file_commit(writer->file, err);
}
