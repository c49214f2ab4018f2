#include "rpc/channel.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"

enum { ENDPOINTS = 4 };

typedef struct {
    char magic[8];
    uint32_t version, has_key;
} greeting;

static bool await(const mr_channel *channel, short event, int64_t end_ms, mr_error *err) {
    struct pollfd fds[] = {{channel->fd, event, 0}, {channel->cancel_fd, POLLIN, 0}};
    int64_t left_ms = end_ms - mr_clock_ms();
    if (poll(fds, MR_COUNT(fds), (int)MR_MAX(left_ms, 0)) > 0 && !fds[1].revents) return true;
    return mr_fail(err, MR_UNAVAILABLE, "it did not answer within %g s", channel->timeout_ms / 1000.0);
}

static bool connect_to(mr_channel *channel, const mr_endpoint *endpoint, int64_t end_ms, mr_error *err) {
    channel->fd = socket(endpoint->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int cause = 0;
    if (channel->fd < 0 ||
        connect(channel->fd, (const struct sockaddr *)&endpoint->storage, endpoint->size) != 0)
        cause = errno;
    if (cause == EINPROGRESS) {
        if (!await(channel, POLLOUT, end_ms, err)) return false;
        (void)getsockopt(channel->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    }
    return !cause || mr_fail(err, MR_UNAVAILABLE, "cannot connect: %s: is `millrace peer` listening there?",
                             strerror(cause));
}

bool mr_channel_dial(mr_channel *channel, const mr_address *address, mr_error *err) {
    mr_endpoint endpoints[ENDPOINTS];
    const int count = mr_address_resolve(address, endpoints, ENDPOINTS, err);
    for (int i = 0; i < count; i++) {
        if (connect_to(channel, &endpoints[i], mr_clock_ms() + channel->timeout_ms / count, err)) return true;
        mr_channel_close(channel);
    }
    return false;
}

static ssize_t broken(mr_error *err, const char *cause) {
    if (cause) {
        mr_error_set(err, MR_UNAVAILABLE, "the connection broke (%s)", cause);
    } else {
        mr_error_set(err, MR_UNAVAILABLE, "it closed the connection");
    }
    return -1;
}

static ssize_t plain_outcome(ssize_t moved, mr_error *err) {
    if (moved > 0) return moved;
    if (moved < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
    return broken(err, moved < 0 ? strerror(errno) : NULL);
}

static ssize_t tls_outcome(const mr_channel *channel, int result, mr_error *err) {
    const int cause = errno, kind = SSL_get_error(channel->tls, result);
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    if (kind == SSL_ERROR_NONE) return result;
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE) return 0;
    if (kind != SSL_ERROR_SSL) return broken(err, kind == SSL_ERROR_SYSCALL ? strerror(cause) : NULL);
    mr_error_set(err, MR_BAD_INPUT, "TLS failed (%s)", reason ? reason : "for no known reason");
    return -1;
}

ssize_t mr_channel_read(mr_channel *channel, void *out, size_t size, mr_error *err) {
    if (channel->tls) return tls_outcome(channel, SSL_read(channel->tls, out, (int)size), err);
    return plain_outcome(recv(channel->fd, out, size, 0), err);
}

ssize_t mr_channel_write(mr_channel *channel, const void *bytes, size_t size, mr_error *err) {
    if (channel->tls) return tls_outcome(channel, SSL_write(channel->tls, bytes, (int)size), err);
    return plain_outcome(send(channel->fd, bytes, size, MSG_NOSIGNAL), err);
}

static bool read_greeting(mr_channel *channel, greeting *theirs, int64_t end_ms, mr_error *err) {
    for (size_t done = 0; done < sizeof *theirs;) {
        if (!await(channel, POLLIN, end_ms, err)) return false;
        ssize_t got = mr_channel_read(channel, (char *)theirs + done, sizeof *theirs - done, err);
        if (got < 0) return mr_fail_in(err, "no greeting came, as one does from millrace");
        done += (size_t)got;
    }
    return true;
}

static bool compare_greetings(const greeting *ours, const greeting *theirs, mr_error *err) {
    if (memcmp(ours->magic, theirs->magic, sizeof ours->magic) != 0)
        return mr_fail(err, MR_BAD_INPUT, "it does not speak millrace's protocol, which is not llama.cpp's");
    if (ours->version != theirs->version) {
        return mr_fail(err, MR_BAD_INPUT,
                       "it speaks version %u of the protocol, and this program version %u: "
                       "run the same release of millrace on both",
                       theirs->version, ours->version);
    }
    return ours->has_key == theirs->has_key ||
           mr_fail(err, MR_BAD_INPUT, "%s: give both the same --rpc-key-file",
                   ours->has_key ? "it has no key, but this side has"
                                 : "it has a key, but this side has none");
}

static bool shake_hands(mr_channel *channel, bool is_peer, int64_t end_ms, mr_error *err) {
    channel->tls = mr_rpc_key_session(channel->key, channel->fd, is_peer);
    for (ssize_t outcome; (outcome = tls_outcome(channel, SSL_do_handshake(channel->tls), err)) <= 0;) {
        if (outcome < 0 && err->status == MR_BAD_INPUT)
            return mr_fail_in(err, "its key is not this side's, so give both the same --rpc-key-file");
        if (outcome < 0 || !await(channel, SSL_want_write(channel->tls) ? POLLOUT : POLLIN, end_ms, err))
            return false;
    }
    return true;
}

bool mr_channel_greet(mr_channel *channel, bool is_peer, mr_error *err) {
    const int64_t end_ms = mr_clock_ms() + channel->timeout_ms;
    const greeting ours = {{'m', 'i', 'l', 'l', 'r', 'a', 'c', 'e'}, MR_RPC_VERSION, channel->key != NULL};
    greeting theirs;
    (void)setsockopt(channel->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1},
                     sizeof(int));                                    /* not on a Unix socket */
    return mr_channel_write(channel, &ours, sizeof ours, err) >= 0 && /* a new socket has room */
           read_greeting(channel, &theirs, end_ms, err) && compare_greetings(&ours, &theirs, err) &&
           (!channel->key || shake_hands(channel, is_peer, end_ms, err));
}

void mr_channel_close(mr_channel *channel) {
    SSL_free(channel->tls);
    if (channel->fd >= 0) close(channel->fd);
    channel->tls = NULL;
    channel->fd = -1;
}
