/* What a worker and a peer say to each other, one frame a line:
 *
 *     worker                                    peer
 *     ASK    any number of times           ->
 *                                          <-   INFO
 *     CLAIM  u64 who claims                ->
 *                                          <-   INFO   now with its speed
 *     ASSIGN layers, limits, digests,      ->
 *            and the model's outline       <-   WANT   a byte for each digest: 1 if it lacks that tensor
 *     PIECE  of those tensors, in order    ->
 *                                          <-   READY  u64 the hash of its share, for the fingerprint
 *     STEP   spans, page tables, rows      ->
 *                                          <-   ROWS   u64 nanoseconds that it took, and the rows
 *
 * No text of a job crosses, nor any token, pointer or path. Each decoder checks all that it returns, which
 * may point into the frame. Plain data: no I/O. */
#pragma once

#include "engine/model/weights.h"
#include "engine/stage.h"
#include "rpc/digest.h"
#include "rpc/frame.h"

#define MR_RPC_PIECE_BYTES (1 << 20)
#define MR_RPC_ASSIGN_BYTES (MR_MAX_OUTLINE_BYTES + MR_MAX_MODEL_TENSORS * sizeof(mr_digest) + 64)

/* A machine that can compute a stage, as the wire has it. */
typedef struct {
    uint64_t memory_bytes; /* that it can give a stage */
    uint64_t speed;        /* multiply-adds a second; 0 until it is claimed */
    uint32_t arithmetic;   /* its MR_ARITHMETIC_VERSION */
    uint32_t threads;
    uint64_t is_claimed; /* by another */
    char release[16], kernels[16];
} mr_rpc_info;

mr_rpc_info mr_rpc_info_make(const char *kernels, int threads, uint64_t memory_bytes);
bool mr_rpc_info_decode(const mr_rpc_frame *frame, mr_rpc_info *info, mr_error *err);

/* For CLAIM and READY. */
bool mr_rpc_number_decode(const mr_rpc_frame *frame, uint64_t *number, mr_error *err);

typedef struct {
    mr_share share;           /* layers alone */
    mr_stage_limits limits;   /* without the lookahead */
    const mr_digest *digests; /* of the tensors that the share uses, in the outline's order */
    size_t n_digests;
    mr_str outline;
} mr_assignment;

mr_rpc_frame *mr_assignment_encode(const mr_assignment *assignment);
/* It is for the caller to hold the share and the digests against the outline. */
bool mr_assignment_decode(const mr_rpc_frame *frame, mr_assignment *assignment, mr_error *err);

/* The largest STEP, and the largest ROWS, that the limits allow. */
uint64_t mr_rpc_step_bytes(const mr_stage_limits *limits, int width);
size_t mr_rpc_rows_bytes(int n_rows, int width);

/* Appends all of a STEP but its rows, which differ from one stage to the next. */
void mr_rpc_step_layout(const mr_step *step, mr_buf *out);
/* Leaves the rows, at *rows, for the caller to fill. */
mr_rpc_frame *mr_rpc_step_encode(mr_str layout, int n_rows, int width, float **rows);
/* Gives a step that no stage with these limits can be harmed by, and returns its rows. It has no tokens and
 * no outputs. `spans` has room for limits->max_rows. */
const float *mr_rpc_step_decode(const mr_rpc_frame *frame, const mr_stage_limits *limits, int width,
                                mr_span *spans, mr_step *step, mr_error *err);

mr_rpc_frame *mr_rpc_rows_encode(const float *rows, int n_rows, int width, int64_t busy_ns);
const float *mr_rpc_rows_decode(const mr_rpc_frame *frame, int n_rows, int width, int64_t *busy_ns,
                                mr_error *err);
