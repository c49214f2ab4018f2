/* Where a peer listens: HOST:PORT, [IPV6]:PORT, a host alone for the default port, or a Unix socket, as
 * unix:PATH or an absolute path. */
#pragma once

#include <sys/socket.h>

#include "base/buf.h"
#include "base/limits.h"

#define MR_DEFAULT_PEER_PORT 50052

typedef struct {
    char name[MR_MAX_ADDRESS_BYTES]; /* all of it, for messages */
    char host[MR_MAX_ADDRESS_BYTES]; /* or the path */
    int port;
    bool is_path;
} mr_address;

/* `port` serves where the text has none. */
bool mr_address_parse(mr_str text, int port, mr_address *address, mr_error *err);

/* Addresses with commas between, each once. `addresses` has room for MR_MAX_STAGES - 1. */
bool mr_address_parse_list(const char *text, mr_address *addresses, int *count, mr_error *err);

typedef struct {
    struct sockaddr_storage storage;
    socklen_t size;
} mr_endpoint;

/* What the address stands for now, in the order to try them. Returns how many, or 0. */
int mr_address_resolve(const mr_address *address, mr_endpoint *endpoints, int capacity, mr_error *err);

mr_address mr_endpoint_address(const mr_endpoint *endpoint);

/* Only this machine can reach it. */
bool mr_endpoint_is_local(const mr_endpoint *endpoint);
