#include "rpc/key.h"

#include <ctype.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"

#define IDENTITY "millrace"

/* Whoever records a handshake can try guesses at leisure, so a password will not do. */
enum { MIN_KEY_BYTES = 32 };

struct mr_rpc_key {
    SSL_CTX *context;
    unsigned char secret[SHA256_DIGEST_LENGTH];
};

static unsigned give_secret(SSL *tls, const char *identity, unsigned char *out, unsigned capacity) {
    const mr_rpc_key *key = SSL_CTX_get_app_data(SSL_get_SSL_CTX(tls));
    if (strcmp(identity, IDENTITY) != 0 || capacity < sizeof key->secret) return 0;
    memcpy(out, key->secret, sizeof key->secret);
    return sizeof key->secret;
}

static unsigned offer_secret(SSL *tls, const char *hint, char *identity, unsigned identity_capacity,
                             unsigned char *out, unsigned capacity) {
    (void)hint;
    if (identity_capacity < sizeof IDENTITY) return 0;
    memcpy(identity, IDENTITY, sizeof IDENTITY);
    return give_secret(tls, IDENTITY, out, capacity);
}

static bool make_context(mr_rpc_key *key, mr_error *err) {
    SSL_CTX *context = key->context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") ||
        !SSL_CTX_set_num_tickets(context, 0) || !SSL_CTX_set_app_data(context, key)) {
        return mr_fail(err, MR_SYSTEM, "this system's OpenSSL does not offer TLS 1.3 with AES-GCM");
    }
    /* Frames carry their own sizes, so one that is cut off shows without TLS's closing alert. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_psk_client_callback(context, offer_secret);
    SSL_CTX_set_psk_server_callback(context, give_secret);
    return true;
}

static bool take_secret(mr_rpc_key *key, const char *path, mr_str text, mr_error *err) {
    while (text.size && isspace((unsigned char)text.data[0])) text = (mr_str){text.data + 1, text.size - 1};
    while (text.size && isspace((unsigned char)text.data[text.size - 1])) text.size--;
    SHA256((const unsigned char *)text.data, text.size, key->secret);
    return text.size >= MIN_KEY_BYTES ||
           mr_fail(err, MR_BAD_USAGE,
                   "the key in %s has %zu characters, but needs %d: make one with `openssl rand -hex 32`",
                   path, text.size, MIN_KEY_BYTES);
}

mr_rpc_key *mr_rpc_key_read(const char *path, mr_error *err) {
    mr_rpc_key *key = mr_alloc(1, sizeof *key);
    mr_buf text = {0};
    bool ok = mr_file_read_text(path, MR_MAX_KEY_FILE_BYTES, &text, err) &&
              take_secret(key, path, mr_buf_str(&text), err) && make_context(key, err);
    mr_buf_free(&text);
    if (ok) return key;
    mr_rpc_key_destroy(key);
    return NULL;
}

void mr_rpc_key_destroy(mr_rpc_key *key) {
    if (!key) return;
    SSL_CTX_free(key->context);
    free(key);
}

SSL *mr_rpc_key_session(const mr_rpc_key *key, int fd, bool is_peer) {
    SSL *tls = SSL_new(key->context);
    if (!tls || !SSL_set_fd(tls, fd)) mr_out_of_memory();
    (is_peer ? SSL_set_accept_state : SSL_set_connect_state)(tls);
    if (!is_peer)
        SSL_set_verify(tls, SSL_VERIFY_PEER, NULL); /* with no authority, so every certificate fails */
    return tls;
}
