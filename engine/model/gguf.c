/* Opens a GGUF file. No count or size in it is believed until the file is known to be long enough. */
#include "engine/model/gguf.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "engine/model/gguf_format.h"
#include "engine/model/names.h"
#include "engine/model/wrong_file.h"

enum { READ_AHEAD_BYTES = 1 << 18 };

#define corrupt(err, ...) mr_fail(err, MR_BAD_INPUT, "the file is corrupt: " __VA_ARGS__)

/* The header's length is known only once it is parsed, so it is loaded as the parser goes. */
typedef struct {
    mr_gguf *gguf;
    size_t at;
    mr_error *err;
} parser;

static bool skip(parser *p, uint64_t count, size_t item_bytes) {
    mr_gguf *gguf = p->gguf;
    if (count > (MR_MAX_MODEL_HEADER_BYTES - p->at) / item_bytes) {
        return corrupt(p->err, "its header runs past the limit of %d MiB", MR_MAX_MODEL_HEADER_BYTES >> 20);
    }
    p->at += count * item_bytes;
    if (p->at <= gguf->header.size) return true;
    if (p->at > gguf->parts->bytes) {
        return mr_fail(p->err, MR_BAD_INPUT,
                       "the file is cut off: it ends in its header, after %" PRIu64
                       " bytes; download it again",
                       gguf->parts->bytes);
    }
    size_t loaded = gguf->header.size, size = MR_MIN(p->at + READ_AHEAD_BYTES, gguf->parts->bytes) - loaded;
    return mr_file_read_at(gguf->parts->fd, "the file", loaded, size, mr_buf_extend(&gguf->header, size),
                           p->err);
}

static bool take(parser *p, void *value, size_t size) {
    if (!skip(p, 1, size)) return false;
    memcpy(value, p->gguf->header.data + p->at - size, size);
    return true;
}

static bool skip_string(parser *p, uint64_t *size) {
    return take(p, size, sizeof *size) && skip(p, *size, 1);
}

static char *take_name(parser *p) {
    uint64_t size = 0;
    if (!skip_string(p, &size)) return NULL;
    mr_str name = {p->gguf->header.data + p->at - size, size};
    if (size > 0 && !memchr(name.data, '\0', size)) return (char *)mr_str_copy(name).data;
    corrupt(p->err, "the name at byte %zu is not text", p->at - (size_t)size);
    return NULL;
}

bool mr_gguf_check_start(mr_str head, mr_error *err) {
    if (head.size && memcmp(head.data, MR_GGUF_MAGIC, MR_MIN(head.size, strlen(MR_GGUF_MAGIC))) == 0)
        return true;
    const char *description = mr_wrong_file_describe(head);
    if (description) return mr_fail(err, MR_BAD_INPUT, "not a GGUF file: it is %s", description);
    return mr_fail(err, MR_BAD_INPUT, "not a GGUF file: it does not start with \"" MR_GGUF_MAGIC "\"");
}

static bool check_magic(const mr_gguf *gguf, mr_error *err) {
    char bytes[MR_WRONG_FILE_HEAD_BYTES];
    mr_str head = {bytes, MR_MIN(sizeof bytes, gguf->parts->bytes)};
    return mr_file_read_at(gguf->parts->fd, "the file", 0, head.size, bytes, err) &&
           mr_gguf_check_start(head, err);
}

static bool check_version(uint32_t version, mr_error *err) {
    if (version == 2 || version == MR_GGUF_VERSION) return true; /* 3 only added big-endian files */
    if (__builtin_bswap32(version) == MR_GGUF_VERSION) {
        return mr_fail(err, MR_BAD_INPUT, "the file is big-endian GGUF: use a little-endian one");
    }
    return mr_fail(err, MR_BAD_INPUT, "the file is GGUF version %u, but only 2 and 3 are supported", version);
}

static bool parse_preamble(parser *p) {
    struct {
        uint32_t magic, version;
        uint64_t n_tensors, n_keys;
    } start;
    if (!take(p, &start, sizeof start) || !check_version(start.version, p->err)) return false;
    if (start.n_keys > MR_MAX_MODEL_KEYS || start.n_tensors > MR_MAX_MODEL_TENSORS) {
        return corrupt(p->err, "it claims %" PRIu64 " keys and %" PRIu64 " tensors; the limits are %d and %d",
                       start.n_keys, start.n_tensors, MR_MAX_MODEL_KEYS, MR_MAX_MODEL_TENSORS);
    }
    mr_gguf *gguf = p->gguf;
    gguf->keys = mr_alloc(start.n_keys, sizeof *gguf->keys);
    gguf->n_keys = start.n_keys;
    gguf->tensors = mr_alloc(start.n_tensors, sizeof *gguf->tensors);
    gguf->index = mr_alloc(start.n_tensors, sizeof *gguf->index);
    gguf->n_tensors = start.n_tensors;
    return true;
}

/* ---- Keys ---- */

static bool parse_key(parser *p, mr_gguf_key *key) {
    uint32_t kind = 0;
    uint64_t count = 1;
    key->name = take_name(p);
    if (!key->name || !take(p, &kind, sizeof kind)) return false;
    key->is_array = kind == MR_GGUF_ARRAY;
    if (key->is_array && !(take(p, &kind, sizeof kind) && take(p, &count, sizeof count))) return false;
    if (kind == MR_GGUF_ARRAY) {
        return mr_fail(p->err, MR_BAD_INPUT, "%s is an array of arrays, which is not supported", key->name);
    }
    if (kind >= MR_GGUF_KINDS) return corrupt(p->err, "%s has the unknown value type %u", key->name, kind);
    key->kind = (mr_gguf_kind)kind;
    key->count = count;
    key->at = p->at;
    if (kind != MR_GGUF_STRING) return skip(p, count, mr_gguf_kind_bytes(key->kind));
    for (uint64_t i = 0, size = 0; i < count; i++) {
        if (!skip_string(p, &size)) return false;
    }
    return true;
}

static bool parse_keys(parser *p) {
    mr_gguf *gguf = p->gguf;
    for (size_t i = 0; i < gguf->n_keys; i++) {
        gguf->keys[i].start = p->at;
        if (!parse_key(p, &gguf->keys[i])) return false;
        gguf->keys[i].end = p->at;
    }
    return mr_names_sort(gguf->keys, gguf->n_keys, sizeof *gguf->keys, "keys", p->err);
}

/* ---- Tensors ---- */

static bool refuse_type(const char *tensor, uint32_t id, mr_error *err) {
    static const char *const names[] = {
        [9] = "Q8_1",    [10] = "Q2_K",    [11] = "Q3_K",     [15] = "Q8_K",     [16] = "IQ2_XXS",
        [17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S",    [21] = "IQ3_S",    [22] = "IQ2_S",
        [23] = "IQ4_XS", [24] = "I8",      [25] = "I16",      [26] = "I32",      [27] = "I64",
        [28] = "F64",    [29] = "IQ1_M",   [31] = "Q4_0_4_4", [32] = "Q4_0_4_8", [33] = "Q4_0_8_8",
        [34] = "TQ1_0",  [35] = "TQ2_0",   [39] = "MXFP4",
    };
    const char *name = id < MR_COUNT(names) && names[id] ? names[id] : "unknown";
    return mr_fail(
        err, MR_BAD_INPUT,
        "tensor %s has type %u (%s), which is not supported: use a Q4_K_M, Q4_0 or Q8_0 file of this model",
        tensor, id, name);
}

static bool parse_shape(parser *p, mr_gguf_tensor *tensor) {
    uint32_t rank = 0;
    if (!take(p, &rank, sizeof rank)) return false;
    if (rank > MR_GGUF_MAX_RANK) return corrupt(p->err, "tensor %s has %u dimensions", tensor->name, rank);
    tensor->columns = tensor->rows = 1;
    for (uint32_t i = 0; i < rank; i++) {
        int64_t size = 0, *side = i == 0 ? &tensor->columns : &tensor->rows;
        if (!take(p, &size, sizeof size)) return false;
        if (size < 1 || size > MR_MAX_TENSOR_SIDE / *side) {
            return corrupt(p->err,
                           "tensor %s has a dimension of %" PRId64 "; rows and columns number 1 to %d",
                           tensor->name, size, MR_MAX_TENSOR_SIDE);
        }
        *side *= size;
    }
    return true;
}

static bool parse_tensor(parser *p, mr_gguf_tensor *tensor) {
    uint32_t id = 0;
    tensor->name = take_name(p);
    if (!tensor->name || !parse_shape(p, tensor) || !take(p, &id, sizeof id)) return false;
    const mr_type_info *info = mr_type_find(id);
    if (!info) return refuse_type(tensor->name, id, p->err);
    if (tensor->columns % info->block_values != 0) {
        return corrupt(p->err, "tensor %s has rows of %" PRId64 " values, but %s blocks hold %d",
                       tensor->name, tensor->columns, info->name, info->block_values);
    }
    tensor->type = info->type;
    tensor->bytes = mr_type_row_bytes(info->type, (size_t)tensor->columns) * (uint64_t)tensor->rows;
    return take(p, &tensor->offset, sizeof tensor->offset);
}

/* Makes the offsets count from the start of the file. */
static bool place_tensors(mr_gguf *gguf, size_t header_bytes, mr_error *err) {
    int64_t alignment = MR_GGUF_ALIGNMENT;
    if (!mr_gguf_int(gguf, "general.alignment", &alignment, err)) return false;
    if (alignment < 1 || alignment > UINT32_MAX || (alignment & (alignment - 1)) != 0) {
        return corrupt(err, "general.alignment is %" PRId64 ", not a 32-bit power of two", alignment);
    }
    uint64_t end = 0;
    for (size_t i = 0; i < gguf->n_tensors; i++) {
        mr_gguf_tensor *tensor = &gguf->tensors[i];
        if (tensor->offset > INT64_MAX || tensor->offset % (uint64_t)alignment != 0) {
            return corrupt(err, "tensor %s has the offset %" PRIu64, tensor->name, tensor->offset);
        }
        tensor->offset += MR_ROUND_UP(header_bytes, (uint64_t)alignment);
        end = MR_MAX(end, tensor->offset + tensor->bytes);
    }
    if (end <= gguf->parts->bytes || gguf->source) return true;
    return mr_fail(err, MR_BAD_INPUT,
                   "the file is cut off: it has %" PRIu64 " bytes, but its tensors need %" PRIu64
                   "; download it again",
                   gguf->parts->bytes, end);
}

static int compare_offsets(const void *a, const void *b) {
    uint64_t left = ((const mr_gguf_entry *)a)->tensor->offset;
    uint64_t right = ((const mr_gguf_entry *)b)->tensor->offset;
    return (left > right) - (left < right);
}

/* Tensors that shared bytes would let a small file ask for any amount of memory. */
static bool check_apart(mr_gguf_entry *entries, size_t count, mr_error *err) {
    qsort(entries, count, sizeof *entries, compare_offsets);
    for (size_t i = 1; i < count; i++) {
        const mr_gguf_tensor *before = entries[i - 1].tensor, *after = entries[i].tensor;
        if (before->offset + before->bytes > after->offset) {
            return corrupt(err, "tensors %s and %s overlap", before->name, after->name);
        }
    }
    return true;
}

static bool parse_tensors(parser *p) {
    mr_gguf *gguf = p->gguf;
    for (size_t i = 0; i < gguf->n_tensors; i++) {
        if (!parse_tensor(p, &gguf->tensors[i])) return false;
        gguf->index[i] = (mr_gguf_entry){gguf->tensors[i].name, &gguf->tensors[i]};
    }
    return place_tensors(gguf, p->at, p->err) && check_apart(gguf->index, gguf->n_tensors, p->err) &&
           mr_names_sort(gguf->index, gguf->n_tensors, sizeof *gguf->index, "tensors", p->err);
}

/* ---- The open file ---- */

mr_gguf *mr_gguf_open_part(const char *path, mr_error *err) {
    mr_gguf *gguf = mr_alloc(1, sizeof *gguf);
    gguf->parts = mr_alloc(1, sizeof *gguf->parts);
    gguf->n_parts = 1;
    gguf->parts->path = mr_strdup(path);
    gguf->parts->fd = mr_file_open(path, &gguf->parts->bytes, err);
    if (gguf->parts->fd >= 0) {
        parser p = {.gguf = gguf, .err = err};
        if (check_magic(gguf, err) && parse_preamble(&p) && parse_keys(&p) && parse_tensors(&p)) {
            return gguf;
        }
        mr_error_prefix(err, "%s", path);
    }
    mr_gguf_close(gguf);
    return NULL;
}

mr_gguf *mr_gguf_open_outline(mr_str outline, mr_gguf_source *source, void *context, mr_error *err) {
    mr_gguf *gguf = mr_alloc(1, sizeof *gguf);
    *gguf = (mr_gguf){mr_alloc(1, sizeof *gguf->parts), 1, .source = source, .source_context = context};
    *gguf->parts = (mr_gguf_part){mr_strdup("the outline"), -1, outline.size};
    mr_buf_add_str(&gguf->header, outline);
    parser p = {.gguf = gguf, .err = err};
    if (parse_preamble(&p) && parse_keys(&p) && parse_tensors(&p)) return gguf;
    mr_gguf_close(gguf);
    return NULL;
}

void mr_gguf_close(mr_gguf *gguf) {
    if (!gguf) return;
    for (int i = 0; i < gguf->n_parts; i++) {
        if (gguf->parts[i].fd >= 0) close(gguf->parts[i].fd);
        free(gguf->parts[i].path);
    }
    for (size_t i = 0; i < gguf->n_keys; i++) free(gguf->keys[i].name);
    for (size_t i = 0; i < gguf->n_tensors; i++) free((void *)gguf->tensors[i].name);
    free(gguf->keys);
    free(gguf->tensors);
    free(gguf->index);
    mr_buf_free(&gguf->header);
    free(gguf->parts);
    free(gguf);
}

size_t mr_gguf_tensor_count(const mr_gguf *gguf) {
    return gguf->n_tensors;
}

const mr_gguf_tensor *mr_gguf_tensor_at(const mr_gguf *gguf, size_t index) {
    return &gguf->tensors[index];
}

const mr_gguf_tensor *mr_gguf_tensor_find(const mr_gguf *gguf, const char *name) {
    const mr_gguf_entry *found = mr_names_find(gguf->index, gguf->n_tensors, sizeof *gguf->index, name);
    return found ? found->tensor : NULL;
}

mr_file_place mr_gguf_place(const mr_gguf *gguf, const mr_gguf_tensor *tensor) {
    const mr_gguf_part *part = &gguf->parts[tensor->part];
    return (mr_file_place){part->fd, part->path, tensor->offset};
}

bool mr_gguf_read(const mr_gguf *gguf, const mr_gguf_tensor *tensor, uint64_t offset, size_t size, void *out,
                  mr_error *err) {
    mr_file_place place = mr_gguf_place(gguf, tensor);
    if (offset > tensor->bytes || size > tensor->bytes - offset) {
        return mr_fail(err, MR_BAD_INPUT, "%s: tensor %s is smaller than the model needs", place.path,
                       tensor->name);
    }
    if (gguf->source)
        return gguf->source(gguf->source_context, (size_t)(tensor - gguf->tensors), offset, size, out, err);
    return mr_file_read_at(place.fd, place.path, place.offset + offset, size, out, err);
}
