#include "rpc/frame.h"

#include <string.h>

#include "base/alloc.h"

_Static_assert(offsetof(mr_rpc_frame, body) - offsetof(mr_rpc_frame, type) == MR_RPC_HEADER_BYTES &&
                   offsetof(mr_rpc_frame, body) % sizeof(uint64_t) == 0,
               "a frame is sent as it lies, and its body is read in place");

mr_rpc_frame *mr_rpc_frame_create(mr_rpc_type type, const void *body, size_t size) {
    mr_rpc_frame *frame = mr_alloc(1, sizeof *frame + size);
    frame->type = type;
    frame->size = (uint32_t)size;
    if (body) memcpy(frame->body, body, size);
    return frame;
}

uint8_t *mr_rpc_reader_space(mr_rpc_reader *reader, size_t *size) {
    *size = MR_RPC_HEADER_BYTES + (reader->frame ? (size_t)reader->frame->size : 0) - reader->n_read;
    return reader->frame ? reader->frame->body + (reader->n_read - MR_RPC_HEADER_BYTES)
                         : (uint8_t *)reader->header + reader->n_read;
}

bool mr_rpc_reader_advance(mr_rpc_reader *reader, size_t size, size_t max_bytes, mr_rpc_frame **whole,
                           mr_error *err) {
    *whole = NULL;
    reader->n_read += size;
    if (reader->n_read < MR_RPC_HEADER_BYTES) return true;
    if (!reader->frame) {
        const uint32_t type = reader->header[0], bytes = reader->header[1];
        if (type >= MR_RPC_TYPES)
            return mr_fail(err, MR_BAD_INPUT, "it sent a frame of the unknown type %u", type);
        if (bytes > max_bytes) {
            return mr_fail(err, MR_BAD_INPUT, "it began a frame of %u bytes, where %zu is the most", bytes,
                           max_bytes);
        }
        reader->frame = mr_rpc_frame_create((mr_rpc_type)type, NULL, bytes);
    }
    if (reader->n_read - MR_RPC_HEADER_BYTES < reader->frame->size) return true;
    *whole = reader->frame;
    *reader = (mr_rpc_reader){0};
    return true;
}

void mr_rpc_reader_end(const mr_rpc_reader *reader, mr_error *err) {
    if (reader->frame) {
        mr_error_prefix(err, "a frame was cut off after %zu of its %u bytes",
                        reader->n_read - MR_RPC_HEADER_BYTES, reader->frame->size);
    } else if (reader->n_read > 0) {
        mr_error_prefix(err, "a frame was cut off in its header");
    }
}
