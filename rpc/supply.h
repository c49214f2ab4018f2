/* The worker's side of giving a peer its layers, from the model's file. Peers work at once if each gets its
 * first call before any gets its second, and so on:
 *
 *     assign -> upload what it lacks -> await */
#pragma once

#include <stdatomic.h>

#include "rpc/link.h"
#include "rpc/protocol.h"

typedef struct mr_supply mr_supply;

/* All outlive it. Once *interrupted is set, it reads no more of the file. */
mr_supply *mr_supply_create(const mr_gguf *gguf, const mr_arch *arch, mr_pool *pool,
                            const atomic_bool *interrupted);
void mr_supply_destroy(mr_supply *supply);

/* Reads the share's tensors through, the first time that each is named. */
bool mr_supply_assign(mr_supply *supply, mr_link *link, mr_share share, mr_stage_limits limits,
                      mr_error *err);
/* `name` is the peer's, for the progress bar. */
bool mr_supply_upload(const mr_supply *supply, mr_link *link, mr_share share, const char *name,
                      mr_error *err);
/* Adds the hash of the peer's share to *hash. */
bool mr_supply_await(mr_link *link, uint64_t *hash, mr_error *err);
