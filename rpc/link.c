#include "rpc/link.h"

#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/pool.h"

enum {
    BEAT_MS = 250,
    LINGER_MS = 1000,
    PROGRESS_BYTES = 1 << 16, /* of one frame, which count as a sign of life */
    QUEUE_FRAMES = 64,
    QUEUE_BYTES = 8 << 20,
};

typedef struct {
    STAILQ_HEAD(, mr_rpc_frame) frames;
    size_t count, bytes;
} queue;

struct mr_link {
    char *name;
    mr_address address;
    int wake_fd;
    pthread_t thread;
    bool has_thread;
    atomic_size_t max_frame_bytes;
    bool is_peer;
    atomic_bool is_greeted;

    /* Its thread's. */
    mr_channel channel;
    mr_rpc_reader reader;
    mr_rpc_frame *sending;
    size_t n_sent;
    int64_t heard_ms, spoke_ms;

    pthread_mutex_t lock; /* for what follows */
    pthread_cond_t changed;
    queue in, out;
    mr_error failure;
};

/* ---- With the lock held ---- */

static void push(queue *to, mr_rpc_frame *frame) {
    STAILQ_INSERT_TAIL(&to->frames, frame, link);
    to->count++;
    to->bytes += frame->size;
}

static mr_rpc_frame *pop(queue *from) {
    mr_rpc_frame *frame = STAILQ_FIRST(&from->frames);
    if (!frame) return NULL;
    STAILQ_REMOVE_HEAD(&from->frames, link);
    from->count--;
    from->bytes -= frame->size;
    return frame;
}

static bool is_full(const queue *frames) {
    return frames->count >= QUEUE_FRAMES || frames->bytes >= QUEUE_BYTES;
}

/* A worker reads all that it asked for at once, so a peer whose writes stall knows that it hangs. */
static bool may_read(const mr_link *link) {
    return link->is_peer ? !is_full(&link->in) : link->in.count < QUEUE_FRAMES;
}

static bool has_news(const mr_link *link) {
    return link->in.count > 0 || link->failure.status != MR_OK;
}

static bool has_room(const mr_link *link) {
    return !is_full(&link->out) || link->failure.status != MR_OK;
}

static bool is_sound(const mr_link *link, mr_error *err) {
    if (link->failure.status != MR_OK) *err = link->failure;
    return link->failure.status == MR_OK;
}

/* ---- Its thread ---- */

/* A refusal is a byte, 1 if another try may work, and a text. */
static bool fail_as_refused(const mr_rpc_frame *frame, mr_error *err) {
    const int size = (int)MR_MIN(frame->size, MR_MAX_ERROR_BYTES);
    mr_error_set(err, size && frame->body[0] ? MR_UNAVAILABLE : MR_BAD_INPUT, "it refused: %.*s",
                 MR_MAX(size - 1, 0), size ? (const char *)frame->body + 1 : "");
    for (char *at = err->message; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == '\x7f') *at = '?';
    }
    return false;
}

static bool deliver(mr_link *link, mr_rpc_frame *frame, mr_error *err) {
    if (frame->type == MR_RPC_BEAT || frame->type == MR_RPC_REFUSAL) {
        bool ok = frame->type == MR_RPC_BEAT || fail_as_refused(frame, err);
        free(frame);
        return ok;
    }
    pthread_mutex_lock(&link->lock);
    push(&link->in, frame);
    pthread_mutex_unlock(&link->lock);
    pthread_cond_broadcast(&link->changed);
    return true;
}

/* A worker may try again after a frame that is cut off. For a peer it is the client's fault, and worth a
 * warning. */
static void note_cut(const mr_link *link, mr_error *err) {
    mr_rpc_reader_end(&link->reader, err);
    if (link->is_peer && link->reader.n_read > 0) err->status = MR_BAD_INPUT;
}

/* Both return as the channel's calls do. */
static ssize_t read_some(mr_link *link, mr_error *err) {
    size_t size = 0, before = link->reader.n_read;
    uint8_t *space = mr_rpc_reader_space(&link->reader, &size);
    ssize_t got = mr_channel_read(&link->channel, space, size, err);
    if (got < 0) note_cut(link, err);
    if (got <= 0) return got;
    mr_rpc_frame *frame = NULL;
    if (!mr_rpc_reader_advance(&link->reader, (size_t)got, link->max_frame_bytes, &frame, err)) return -1;
    if (frame || before / PROGRESS_BYTES != link->reader.n_read / PROGRESS_BYTES)
        link->heard_ms = mr_clock_ms();
    return !frame || deliver(link, frame, err) ? got : -1;
}

static ssize_t write_some(mr_link *link, mr_error *err) {
    if (!link->sending && mr_clock_ms() - link->spoke_ms >= BEAT_MS)
        link->sending = mr_rpc_frame_create(MR_RPC_BEAT, NULL, 0);
    if (!link->sending) return 0;
    const size_t left = MR_RPC_HEADER_BYTES + link->sending->size - link->n_sent;
    ssize_t put =
        mr_channel_write(&link->channel, mr_rpc_frame_bytes(link->sending) + link->n_sent, left, err);
    if (put > 0) link->n_sent += (size_t)put;
    if (put != (ssize_t)left) return put;
    free(link->sending);
    link->sending = NULL;
    link->n_sent = 0;
    link->spoke_ms = mr_clock_ms();
    return put;
}

static void await_work(const mr_link *link, bool reads) {
    const short events = (short)((reads ? POLLIN : 0) | (link->sending ? POLLOUT : 0));
    struct pollfd fds[] = {{events ? link->channel.fd : -1, events, 0},
                           {link->wake_fd, POLLIN, 0},
                           {link->channel.cancel_fd, POLLIN, 0}};
    const int64_t beat_in_ms = link->sending ? BEAT_MS : link->spoke_ms + BEAT_MS - mr_clock_ms();
    (void)poll(fds, MR_COUNT(fds), (int)MR_MAX(beat_in_ms, 0));
    if (fds[1].revents) (void)eventfd_read(link->wake_fd, &(eventfd_t){0});
}

/* Reads come first, so that a refusal is seen before the broken pipe behind it. */
static bool take_turn(mr_link *link, mr_error *err) {
    pthread_mutex_lock(&link->lock);
    const bool ok = is_sound(link, err), reads = may_read(link), was_full = is_full(&link->out);
    if (!link->sending) link->sending = pop(&link->out);
    pthread_mutex_unlock(&link->lock);
    if (!ok) return false;
    if (was_full) pthread_cond_broadcast(&link->changed);

    const int64_t now_ms = mr_clock_ms();
    const ssize_t got = reads ? read_some(link, err) : 0;
    if (got < 0) return false;
    const ssize_t put = write_some(link, err);
    if (put < 0) return got > 0;
    if (!reads && (put > 0 || !link->sending)) link->heard_ms = now_ms; /* its beats wait, unread */
    if (now_ms - link->heard_ms > link->channel.timeout_ms) {
        mr_error_set(err, MR_UNAVAILABLE, "it has been silent for %g s", link->channel.timeout_ms / 1000.0);
        note_cut(link, err);
        return false;
    }
    if (got == 0 && put == 0) await_work(link, reads);
    return true;
}

static void *move_frames(void *context) {
    mr_link *link = context;
    mr_error err;
    bool ok = (link->is_peer || mr_channel_dial(&link->channel, &link->address, &err)) &&
              mr_channel_greet(&link->channel, link->is_peer, &err);
    link->is_greeted = ok;
    link->heard_ms = link->spoke_ms = mr_clock_ms();
    while (ok) ok = take_turn(link, &err);
    mr_link_blame(link, &err);
    mr_channel_close(&link->channel);
    return NULL;
}

/* ---- Other threads ---- */

static mr_link *start(char *name, int fd, const mr_address *address, mr_link_options options) {
    mr_link *link = mr_alloc(1, sizeof *link);
    *link = (mr_link){
        .address = *address,
        .wake_fd = eventfd(0, EFD_CLOEXEC),
        .max_frame_bytes = MR_RPC_SMALL_FRAME_BYTES,
        .is_peer = fd >= 0,
        .channel = {fd, eventfd(0, EFD_CLOEXEC), options.timeout_ms, .key = options.key},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    link->name = name;
    STAILQ_INIT(&link->in.frames);
    STAILQ_INIT(&link->out.frames);
    mr_error err = {MR_SYSTEM, "this process may open no more files"};
    link->has_thread = link->wake_fd >= 0 && link->channel.cancel_fd >= 0 &&
                       mr_thread_start(&link->thread, "mr-link", move_frames, link, &err);
    if (!link->has_thread) mr_link_blame(link, &err);
    return link;
}

mr_link *mr_link_dial(const mr_address *address, mr_link_options options) {
    return start(mr_sprintf("the peer %s", address->name), -1, address, options);
}

mr_link *mr_link_accept(int fd, const char *name, mr_link_options options) {
    return start(mr_strdup(name), fd, &(mr_address){0}, options);
}

void mr_link_destroy(mr_link *link) {
    if (!link) return;
    mr_link_abort(link, &(mr_error){MR_CANCELLED, ""});
    if (link->has_thread) pthread_join(link->thread, NULL);
    mr_channel_close(&link->channel);
    for (mr_rpc_frame *frame; (frame = pop(&link->in)) || (frame = pop(&link->out));) free(frame);
    if (link->wake_fd >= 0) close(link->wake_fd);
    if (link->channel.cancel_fd >= 0) close(link->channel.cancel_fd);
    free(link->reader.frame);
    free(link->sending);
    free(link->name);
    free(link);
}

void mr_link_allow(mr_link *link, size_t frame_bytes) {
    link->max_frame_bytes = MR_MAX(frame_bytes, MR_RPC_SMALL_FRAME_BYTES);
}

void mr_link_send(mr_link *link, mr_rpc_frame *frame) {
    pthread_mutex_lock(&link->lock);
    push(&link->out, frame);
    pthread_mutex_unlock(&link->lock);
    (void)eventfd_write(link->wake_fd, 1);
}

static bool await(mr_link *link, bool (*is_met)(const mr_link *link)) {
    const int64_t end_ms = mr_clock_ms() + (int64_t)MR_MAX_ANSWER_TIMEOUTS * link->channel.timeout_ms;
    const struct timespec end = {end_ms / 1000, end_ms % 1000 * 1000000};
    pthread_mutex_lock(&link->lock);
    while (!is_met(link) && pthread_cond_clockwait(&link->changed, &link->lock, CLOCK_MONOTONIC, &end) == 0)
        continue;
    const bool was_met = is_met(link);
    pthread_mutex_unlock(&link->lock);
    return was_met;
}

bool mr_link_fail_as_stuck(mr_link *link, mr_error *err) {
    return mr_link_blame(link, mr_error_set(err, MR_UNAVAILABLE, "it is alive, but has been stuck for %g s",
                                            link->channel.timeout_ms / 1000.0 * MR_MAX_ANSWER_TIMEOUTS));
}

bool mr_link_await_room(mr_link *link, mr_error *err) {
    return await(link, has_room) ? mr_link_check(link, err) : mr_link_fail_as_stuck(link, err);
}

mr_rpc_frame *mr_link_receive(mr_link *link, mr_error *err) {
    pthread_mutex_lock(&link->lock);
    while (!has_news(link)) pthread_cond_wait(&link->changed, &link->lock);
    const bool was_full = !may_read(link);
    mr_rpc_frame *frame = is_sound(link, err) ? pop(&link->in) : NULL;
    pthread_mutex_unlock(&link->lock);
    if (was_full) (void)eventfd_write(link->wake_fd, 1);
    return frame;
}

mr_rpc_frame *mr_link_expect(mr_link *link, mr_rpc_type type, mr_error *err) {
    mr_rpc_frame *frame = mr_link_receive(link, err);
    if (!frame || frame->type == type) return frame;
    mr_error_set(err, MR_BAD_INPUT, "it sent a frame of type %u, where one of type %u was due", frame->type,
                 type);
    mr_link_blame(link, err);
    free(frame);
    return NULL;
}

bool mr_link_has_news(mr_link *link) {
    pthread_mutex_lock(&link->lock);
    const bool has_any = has_news(link);
    pthread_mutex_unlock(&link->lock);
    return has_any;
}

bool mr_link_await_news(mr_link *link) {
    return await(link, has_news);
}

mr_rpc_frame *mr_link_answer(mr_link *link, mr_rpc_type type, mr_error *err) {
    return await(link, has_news) || mr_link_fail_as_stuck(link, err) ? mr_link_expect(link, type, err) : NULL;
}

bool mr_link_is_greeted(const mr_link *link) {
    return link->is_greeted;
}

bool mr_link_check(mr_link *link, mr_error *err) {
    pthread_mutex_lock(&link->lock);
    const bool ok = is_sound(link, err);
    pthread_mutex_unlock(&link->lock);
    return ok;
}

void mr_link_abort(mr_link *link, const mr_error *err) {
    pthread_mutex_lock(&link->lock);
    if (link->failure.status == MR_OK) link->failure = *err;
    pthread_mutex_unlock(&link->lock);
    pthread_cond_broadcast(&link->changed);
    (void)eventfd_write(link->channel.cancel_fd, 1);
}

bool mr_link_blame(mr_link *link, mr_error *err) {
    mr_link_abort(link, mr_error_prefix(err, "%s", link->name));
    return false;
}

void mr_link_refuse(mr_link *link, const mr_error *reason) {
    const size_t size = strlen(reason->message);
    mr_rpc_frame *frame = mr_rpc_frame_create(MR_RPC_REFUSAL, NULL, 1 + size);
    frame->body[0] = reason->status == MR_UNAVAILABLE;
    memcpy(frame->body + 1, reason->message, size);
    mr_link_send(link, frame);
    (void)poll(&(struct pollfd){link->channel.cancel_fd, POLLIN, 0}, 1, LINGER_MS);
    mr_link_abort(link, reason);
}
