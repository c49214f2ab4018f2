/* Steps on their way through peers that hold their layers. Peers talk only to the worker, which has a thread
 * to pass each one's rows on to the next, so a peer needs no way to reach another:
 *
 *     start: embed -> peer 1 -> relay -> peer 2 -> ... -> finish
 *
 * One thread calls these. When one link fails, so does `finish`, with that link's error. */
#pragma once

#include <stdatomic.h>

#include "engine/model/weights.h"
#include "engine/stage.h"
#include "rpc/link.h"

typedef struct mr_chain mr_chain;

typedef struct {
    mr_link *link;
    _Atomic int64_t *busy_ns; /* gets the time that the peer computes */
} mr_hop;

/* There is at least one hop. `weights` have the input. All outlive the chain. */
mr_chain *mr_chain_create(const mr_hop *hops, int n_hops, const mr_model_weights *weights, mr_pool *pool,
                          mr_stage_limits limits, mr_error *err);
/* Aborts the links. */
void mr_chain_destroy(mr_chain *chain);

/* Up to limits.lookahead + 1 steps may be started and not finished. */
void mr_chain_start(mr_chain *chain, const mr_step *step);
/* Waits for the oldest's rows from the last peer, which are valid until the next call of this. */
const float *mr_chain_finish(mr_chain *chain, mr_error *err);
