/* A stream of bytes between a worker and a peer. Each side first sends a greeting, in the clear:
 *
 *     "millrace"  u32 version  u32 1 if it has a key, else 0
 *
 * Every release keeps that much, so any two can tell each other why they cannot talk. If the greetings are
 * equal they go on: inside TLS, where they have a key. One thread uses a channel. */
#pragma once

#include <sys/types.h>

#include "rpc/address.h"
#include "rpc/key.h"

#define MR_RPC_VERSION 1

/* Starts with fd as -1, or as a socket that was accepted and does not block. */
typedef struct {
    int fd;
    int cancel_fd; /* once it can be read, no call waits */
    int timeout_ms;
    const mr_rpc_key *key; /* may be NULL */
    SSL *tls;
} mr_channel;

/* Each takes no longer than the timeout, but for looking up a name. Status MR_UNAVAILABLE says that another
 * try may work. */
bool mr_channel_dial(mr_channel *channel, const mr_address *address, mr_error *err);
bool mr_channel_greet(mr_channel *channel, bool is_peer, mr_error *err);

/* Neither waits. Each returns how many bytes moved, which may be 0, or -1. A write that moved none is
 * repeated with the same bytes. */
ssize_t mr_channel_read(mr_channel *channel, void *out, size_t size, mr_error *err);
ssize_t mr_channel_write(mr_channel *channel, const void *bytes, size_t size, mr_error *err);

void mr_channel_close(mr_channel *channel);
