/* The GGUF format, as its reader and its writer share it. Everything is little-endian:
 *
 *     "GGUF"  u32 version  u64 tensors  u64 keys
 *     each key:     string name, u32 kind, value
 *     each tensor:  string name, u32 rank, u64 sizes[rank], u32 type, u64 offset into the data
 *     padding to the alignment, then the data, in which each tensor is aligned too
 *
 * A string is a u64 length and its bytes. An array is a u32 kind, a u64 count and its items. */
#pragma once

#include <stdint.h>

#include "engine/model/gguf.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files are read and written in host order");

#define MR_GGUF_MAGIC "GGUF"

enum { MR_GGUF_VERSION = 3, MR_GGUF_ALIGNMENT = 32, MR_GGUF_MAX_RANK = 4 };

typedef enum {
    MR_GGUF_U8,
    MR_GGUF_I8,
    MR_GGUF_U16,
    MR_GGUF_I16,
    MR_GGUF_U32,
    MR_GGUF_I32,
    MR_GGUF_F32,
    MR_GGUF_BOOL,
    MR_GGUF_STRING,
    MR_GGUF_ARRAY,
    MR_GGUF_U64,
    MR_GGUF_I64,
    MR_GGUF_F64,
    MR_GGUF_KINDS
} mr_gguf_kind;

/* The size of one value; for a string, that of its length. */
static inline size_t mr_gguf_kind_bytes(mr_gguf_kind kind) {
    static const uint8_t bytes[MR_GGUF_KINDS] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};
    return bytes[kind];
}

/* ---- An open file: gguf.c checks and fills it, gguf_split.c joins parts, gguf_values.c reads keys ---- */

typedef struct {
    char *name;
    mr_gguf_kind kind; /* of the items, for an array */
    bool is_array;
    size_t count;      /* 1 unless an array */
    size_t at;         /* where the first value lies in the header */
    size_t start, end; /* of the whole entry there */
} mr_gguf_key;

typedef struct {
    const char *name;
    const mr_gguf_tensor *tensor;
} mr_gguf_entry;

typedef struct {
    char *path;
    int fd;
    uint64_t bytes;
} mr_gguf_part;

struct mr_gguf {
    mr_gguf_part *parts;
    int n_parts;
    mr_buf header;
    mr_gguf_key *keys; /* sorted by name */
    size_t n_keys;
    mr_gguf_tensor *tensors; /* in the file's order */
    mr_gguf_entry *index;    /* sorted by name */
    size_t n_tensors;
    mr_gguf_source *source; /* for an outline, whose one part is no file */
    void *source_context;
};

/* One file by itself, whether or not it is a part of a split model. */
mr_gguf *mr_gguf_open_part(const char *path, mr_error *err);
/* Whether a file's first MR_WRONG_FILE_HEAD_BYTES could be those of GGUF. If not, says what they are. */
bool mr_gguf_check_start(mr_str head, mr_error *err);
