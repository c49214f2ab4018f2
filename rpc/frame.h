/* After the greeting, all that crosses the wire is frames: u32 type, u32 size, and that many bytes. Numbers
 * are little-endian. protocol.h says what each type holds. Plain data: no I/O. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/error.h"

typedef enum {
    MR_RPC_BEAT,    /* empty: the sender is alive */
    MR_RPC_REFUSAL, /* why the sender ends the connection */
    MR_RPC_ASK,
    MR_RPC_CLAIM,
    MR_RPC_INFO,
    MR_RPC_ASSIGN,
    MR_RPC_WANT,
    MR_RPC_PIECE,
    MR_RPC_READY,
    MR_RPC_STEP,
    MR_RPC_ROWS,
    MR_RPC_TYPES,
} mr_rpc_type;

/* What any connection takes, before its owner has reason to allow more. */
#define MR_RPC_SMALL_FRAME_BYTES 4096
#define MR_RPC_HEADER_BYTES 8

/* From `type` on, it is as the wire has it. Release with free(). */
typedef struct mr_rpc_frame {
    STAILQ_ENTRY(mr_rpc_frame) link;
    uint32_t type, size;
    uint8_t body[]; /* aligned for any number */
} mr_rpc_frame;

/* With a NULL `body`, it is zeros. */
mr_rpc_frame *mr_rpc_frame_create(mr_rpc_type type, const void *body, size_t size);

static inline const uint8_t *mr_rpc_frame_bytes(const mr_rpc_frame *frame) {
    return (const uint8_t *)frame + offsetof(mr_rpc_frame, type);
}

/* Cuts a stream into frames. Starts as {0}; `frame` is the owner's to free at the end. */
typedef struct {
    uint32_t header[2];
    mr_rpc_frame *frame; /* once the header is whole */
    size_t n_read;       /* of this frame, with its header */
} mr_rpc_reader;

/* Where the next bytes go, and the most that may: at least 1. */
uint8_t *mr_rpc_reader_space(mr_rpc_reader *reader, size_t *size);

/* Takes `size` bytes that were put there, and sets *whole to the frame that they complete, or to NULL. A type
 * or a size is refused before any memory is taken for it. */
bool mr_rpc_reader_advance(mr_rpc_reader *reader, size_t size, size_t max_bytes, mr_rpc_frame **whole,
                           mr_error *err);

/* For when the stream has ended with `err`: adds to it if that was inside a frame. */
void mr_rpc_reader_end(const mr_rpc_reader *reader, mr_error *err);
