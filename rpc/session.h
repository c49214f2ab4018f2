/* A peer's work for the worker that has claimed it: take an assignment, fetch the tensors that the store
 * lacks, load them, and compute steps. Nothing that arrives is believed. The model's outline goes through the
 * same checks as a file's header, and the memory that it asks for is counted before any is taken. */
#pragma once

#include "kernels/kernels.h"
#include "rpc/link.h"
#include "rpc/protocol.h"
#include "rpc/store.h"

/* What sessions use, one at a time. The weights stay loaded in case the next wants the same. */
typedef struct {
    const mr_kernels *kernels;
    mr_pool *pool;
    mr_store store;
    uint64_t max_memory_bytes;
    mr_model_weights *weights; /* the owner's to destroy at the end */
    mr_digest weights_name;
    _Atomic uint64_t weights_bytes;
} mr_machine;

/* Safe from any thread. */
mr_rpc_info mr_machine_describe(const mr_machine *machine);

/* Answers the claim, and works until the link fails or the worker is at fault. `err` says which. */
void mr_session_serve(mr_machine *machine, mr_link *link, mr_error *err);
