/* The secret that a worker and its peers share, as the pre-shared key of TLS 1.3. Each side proves that it
 * has it, and each connection has fresh keys of its own. No certificate is ever accepted in its place. */
#pragma once

#include <openssl/types.h>

#include "base/error.h"

typedef struct mr_rpc_key mr_rpc_key;

/* The key is the file's text, without the white space around it. */
mr_rpc_key *mr_rpc_key_read(const char *path, mr_error *err);
void mr_rpc_key_destroy(mr_rpc_key *key);

/* For one side of a connection, before its handshake. Release with SSL_free, before the key. */
SSL *mr_rpc_key_session(const mr_rpc_key *key, int fd, bool is_peer);
