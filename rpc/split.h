/* Which layers go to which machine. The peers take runs of layers in order, and the worker takes the last
 * run, with both ends of the model: so neither tokens nor logits cross the wire. Plain data: no I/O. */
#pragma once

#include "engine/model/weights.h"
#include "engine/stage.h"
#include "rpc/protocol.h"

typedef struct {
    const mr_arch *arch;
    mr_stage_limits limits; /* but for n_pages */
    int kv_tokens;          /* 0 to take what the memory allows */
    uint64_t layer_bytes[MR_MAX_LAYERS], ends_bytes;
} mr_split_model;

/* Fills the sizes, from the header of a file, which it checks. */
bool mr_split_survey(mr_split_model *model, const mr_gguf *gguf, mr_error *err);

typedef struct {
    const char *name;
    mr_rpc_info info;
    double portion; /* of the layers, as --tensor-split has it */

    /* The outcome. A peer may get no layers. */
    mr_share share;
    uint64_t weights_bytes, needed_bytes; /* the latter with a full pool */
} mr_split_host;

/* The last host is the worker. If their portions are all 0, it makes the slowest stage as fast as the memory
 * allows. Returns the pages of the pool, or 0 if the model does not fit. */
int mr_split_plan(const mr_split_model *model, mr_split_host *hosts, int n_hosts, mr_error *err);

/* Reads --tensor-split: a portion for each peer and, optionally, the worker. */
bool mr_split_parse_portions(const char *text, int n_peers, double portions[MR_MAX_STAGES], mr_error *err);

/* What a stage needs beside its weights, when its pool is full. */
uint64_t mr_split_other_bytes(const mr_arch *arch, mr_stage_limits limits, mr_share share, int threads);

/* Refuses steps that no frame could hold. */
bool mr_split_check_steps(const mr_arch *arch, const mr_stage_limits *limits, mr_error *err);
