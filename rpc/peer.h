/* A peer: it listens, and computes some of a model's layers for one worker at a time.
 *
 * Each connection has threads of its own, so none waits for another. Any may ask about the peer. The first to
 * claim it keeps it until it leaves or falls silent, or comes back on a new connection. */
#pragma once

#include "rpc/address.h"

typedef struct mr_peer mr_peer;

/* Zero or NULL picks the default. */
typedef struct {
    const char *host; /* as address.h has it; default: loopback */
    int port;         /* 0 for any that is free */
    const char *key_file;
    bool insecure; /* allows an address that other machines reach, without a key */
    int timeout_s;
    const char *kernels;
    int threads;
    int memory_mb;      /* default: what is free */
    int disk_mb;        /* default: twice the machine's memory */
    const char *folder; /* for tensors; default: in the cache of models */
} mr_peer_options;

/* It listens once this returns. */
mr_peer *mr_peer_create(const mr_peer_options *options, mr_error *err);
void mr_peer_destroy(mr_peer *peer);

const mr_address *mr_peer_address(const mr_peer *peer);

/* Serves until mr_peer_stop, which any thread may call. */
void mr_peer_run(mr_peer *peer);
void mr_peer_stop(mr_peer *peer);
