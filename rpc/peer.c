#include "rpc/peer.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/host.h"
#include "base/log.h"
#include "engine/model/cache.h"
#include "rpc/listener.h"
#include "rpc/session.h"

enum { PAUSE_MS = 20 };

/* One connection. */
typedef struct {
    mr_peer *peer;
    char *name;
    mr_link *link;
    pthread_t thread;
    uint64_t claimant;
    atomic_bool has_left;
} guest;

struct mr_peer {
    mr_machine machine;
    char *folder;
    mr_rpc_key *key;
    int timeout_ms;
    mr_address address;
    int fd;
    atomic_bool stopping;
    guest *guests[MR_MAX_PEER_CONNECTIONS]; /* the oldest first; the accepting thread's */
    int n_guests;

    pthread_mutex_t lock;
    guest *holder; /* the one that may use the machine */
};

/* ---- A guest's thread ---- */

typedef enum { GRANTED, DENIED, SOON } verdict;

static verdict try_claim(guest *self, mr_error *err) {
    mr_peer *peer = self->peer;
    mr_error ignored;
    pthread_mutex_lock(&peer->lock);
    const guest *holder = peer->holder;
    verdict outcome = SOON; /* a holder whose link has failed is on its way out */
    if (!mr_link_check(self->link, err)) {
        outcome = DENIED;
    } else if (!holder) {
        peer->holder = self;
        outcome = GRANTED;
    } else if (holder->claimant == self->claimant) {
        mr_link_abort(holder->link,
                      mr_error_set(&ignored, MR_UNAVAILABLE, "%s: it connected again", holder->name));
    } else if (mr_link_check(holder->link, &ignored)) {
        mr_error_set(err, MR_UNAVAILABLE, "it is serving another worker, %s", holder->name);
        outcome = DENIED;
    }
    pthread_mutex_unlock(&peer->lock);
    return outcome;
}

static void set_free(mr_peer *peer) {
    pthread_mutex_lock(&peer->lock);
    peer->holder = NULL;
    pthread_mutex_unlock(&peer->lock);
}

static void describe(const guest *self) {
    mr_rpc_info info = mr_machine_describe(&self->peer->machine);
    pthread_mutex_lock(&self->peer->lock);
    info.is_claimed = self->peer->holder != NULL;
    pthread_mutex_unlock(&self->peer->lock);
    mr_link_send(self->link, mr_rpc_frame_create(MR_RPC_INFO, &info, sizeof info));
}

/* Answers questions until a claim comes, and says whether that was granted. */
static bool await_claim(guest *self, mr_error *err) {
    mr_rpc_frame *frame = NULL;
    while (mr_link_await_room(self->link, err) && (frame = mr_link_receive(self->link, err)) &&
           frame->type == MR_RPC_ASK) {
        describe(self);
        free(frame);
        frame = NULL;
    }
    if (!frame) return false;
    const bool is_claim =
        frame->type == MR_RPC_CLAIM
            ? mr_rpc_number_decode(frame, &self->claimant, err)
            : mr_fail(err, MR_BAD_INPUT, "a frame of type %u came before a claim", frame->type);
    free(frame);
    verdict outcome = DENIED;
    while (is_claim && (outcome = try_claim(self, err)) == SOON) mr_sleep_ms(PAUSE_MS);
    return outcome == GRANTED;
}

static void *attend(void *context) {
    guest *self = context;
    mr_error err, failure;
    const bool was_holder = await_claim(self, &err);
    if (was_holder) {
        mr_log(MR_LOG_INFO, "serving %s", self->name);
        mr_session_serve(&self->peer->machine, self->link, &err);
        set_free(self->peer);
    }
    if (mr_link_check(self->link, &failure)) {
        mr_log(MR_LOG_WARNING, "refused %s: %s", self->name, err.message);
        mr_link_refuse(self->link, &err);
    } else if (failure.status != MR_UNAVAILABLE) {
        mr_log(MR_LOG_WARNING, "%s", failure.message);
    } else { /* health checks come and go */
        mr_log(was_holder ? MR_LOG_INFO : MR_LOG_DEBUG, "%s", failure.message);
    }
    self->has_left = true;
    return NULL;
}

/* ---- The accepting thread ---- */

static void destroy_guest(guest *gone) {
    mr_link_destroy(gone->link);
    free(gone->name);
    free(gone);
}

static void send_away(const guest *unwanted, const char *why) {
    mr_error err;
    mr_link_abort(unwanted->link, mr_error_set(&err, MR_UNAVAILABLE, "%s: %s", unwanted->name, why));
}

static void see_off(mr_peer *peer, int index) {
    pthread_join(peer->guests[index]->thread, NULL);
    destroy_guest(peer->guests[index]);
    for (peer->n_guests--; index < peer->n_guests; index++) peer->guests[index] = peer->guests[index + 1];
}

static void make_room(mr_peer *peer) {
    for (int i = peer->n_guests - 1; i >= 0; i--) {
        if (peer->guests[i]->has_left) see_off(peer, i);
    }
    if (peer->n_guests < MR_MAX_PEER_CONNECTIONS) return;
    pthread_mutex_lock(&peer->lock);
    int oldest = peer->guests[0] == peer->holder;
    for (int i = peer->n_guests - 1; i >= 0; i--) { /* strangers go before any who have the key */
        if (!mr_link_is_greeted(peer->guests[i]->link)) oldest = i;
    }
    send_away(peer->guests[oldest], "it was pushed out by newer connections");
    pthread_mutex_unlock(&peer->lock);
    see_off(peer, oldest);
}

static void welcome(mr_peer *peer, int fd, const mr_endpoint *from) {
    make_room(peer);
    guest *next = mr_alloc(1, sizeof *next);
    next->peer = peer;
    next->name = peer->address.is_path ? mr_strdup("a client on this machine")
                                       : mr_sprintf("the client at %s", mr_endpoint_address(from).name);
    next->link = mr_link_accept(fd, next->name, (mr_link_options){peer->key, peer->timeout_ms});
    mr_error err;
    if (mr_thread_start(&next->thread, "mr-guest", attend, next, &err)) {
        peer->guests[peer->n_guests++] = next;
        return;
    }
    mr_log(MR_LOG_WARNING, "%s: %s", next->name, err.message);
    destroy_guest(next);
}

void mr_peer_run(mr_peer *peer) {
    while (!peer->stopping) {
        mr_endpoint from = {.size = sizeof from.storage};
        const int fd =
            accept4(peer->fd, (struct sockaddr *)&from.storage, &from.size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            welcome(peer, fd, &from);
        } else if (!peer->stopping) { /* the client gave up, or files are short for now */
            mr_sleep_ms(PAUSE_MS);
        }
    }
    for (int i = 0; i < peer->n_guests; i++) send_away(peer->guests[i], "the peer is stopping");
    while (peer->n_guests > 0) see_off(peer, 0);
}

void mr_peer_stop(mr_peer *peer) {
    peer->stopping = true;
    (void)shutdown(peer->fd, SHUT_RDWR);
}

static bool set_up_machine(mr_peer *peer, const mr_peer_options *options, mr_error *err) {
    mr_machine *machine = &peer->machine;
    peer->folder = options->folder ? mr_strdup(options->folder) : mr_cache_folder(MR_RPC_FOLDER, err);
    if (!peer->folder) return false;
    char *any_file = mr_sprintf("%s/", peer->folder);
    const bool is_writable = mr_cache_prepare(any_file, err);
    free(any_file);
    machine->store = (mr_store){peer->folder, options->disk_mb ? (uint64_t)options->disk_mb * 1000000
                                                               : 2 * mr_host_memory_bytes()};
    machine->max_memory_bytes = options->memory_mb ? (uint64_t)options->memory_mb * 1000000 : UINT64_MAX;
    return is_writable && (machine->kernels = mr_kernels_pick(options->kernels, err)) &&
           (machine->pool = mr_pool_create(options->threads ? options->threads : mr_host_cpu_count(), err));
}

static bool start(mr_peer *peer, const mr_peer_options *options, mr_error *err) {
    if (options->key_file && options->insecure)
        return mr_fail(err, MR_BAD_USAGE,
                       "--insecure is for a peer with no key: leave it out, or --rpc-key-file");
    if (options->key_file && !(peer->key = mr_rpc_key_read(options->key_file, err))) return false;
    if (!mr_address_parse(mr_str_of(options->host ? options->host : "127.0.0.1"), options->port,
                          &peer->address, err))
        return false;
    peer->fd = mr_listen(&peer->address, peer->key || options->insecure, err);
    if (peer->fd < 0 || !set_up_machine(peer, options, err)) return false;
    const mr_rpc_info info = mr_machine_describe(&peer->machine);
    mr_log(MR_LOG_INFO, "listening on %s %s: %s kernels, %u threads, %.1f GB of memory, tensors in %s",
           peer->address.name, peer->key ? "with a key" : "without a key", info.kernels, info.threads,
           (double)info.memory_bytes / 1e9, peer->folder);
    return true;
}

mr_peer *mr_peer_create(const mr_peer_options *options, mr_error *err) {
    mr_peer *peer = mr_alloc(1, sizeof *peer);
    *peer =
        (mr_peer){.timeout_ms = 1000 * (options->timeout_s ? options->timeout_s : MR_DEFAULT_RPC_TIMEOUT_S),
                  .fd = -1,
                  .lock = PTHREAD_MUTEX_INITIALIZER};
    if (start(peer, options, err)) return peer;
    mr_peer_destroy(peer);
    return NULL;
}

void mr_peer_destroy(mr_peer *peer) {
    if (!peer) return;
    if (peer->fd >= 0) close(peer->fd);
    mr_model_weights_destroy(peer->machine.weights);
    mr_pool_destroy(peer->machine.pool);
    mr_rpc_key_destroy(peer->key);
    free(peer->folder);
    free(peer);
}

const mr_address *mr_peer_address(const mr_peer *peer) {
    return &peer->address;
}
