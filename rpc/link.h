/* A connection, with a thread of its own that moves its frames. So whoever computes never waits for the wire,
 * and the other side hears a beat four times a second however long a step takes. A side that falls silent for
 * the timeout, or lets a frame trickle, is taken for dead.
 *
 * The first failure is final, closes the socket, and is what every later call reports. Any thread may call
 * these, but for destroy. */
#pragma once

#include "rpc/channel.h"
#include "rpc/frame.h"

#define MR_DEFAULT_RPC_TIMEOUT_S 10

typedef struct mr_link mr_link;

typedef struct {
    const mr_rpc_key *key; /* NULL for none; it outlives the link */
    int timeout_ms;
} mr_link_options;

/* Both return at once, and a failure shows later. Errors start with "the peer ADDRESS", or with `name`. */
mr_link *mr_link_dial(const mr_address *address, mr_link_options options);
mr_link *mr_link_accept(int fd, const char *name, mr_link_options options);
void mr_link_destroy(mr_link *link);

/* The largest frame that may arrive from now on. At first, MR_RPC_SMALL_FRAME_BYTES. */
void mr_link_allow(mr_link *link, size_t frame_bytes);

/* Takes the frame, and never waits. */
void mr_link_send(mr_link *link, mr_rpc_frame *frame);
/* Waits until little is left to send, for as long as an answer may take. */
bool mr_link_await_room(mr_link *link, mr_error *err);

/* Waits for the next frame. The other side's refusal is a failure. */
mr_rpc_frame *mr_link_receive(mr_link *link, mr_error *err);
/* The same, for one that must be of this type. */
mr_rpc_frame *mr_link_expect(mr_link *link, mr_rpc_type type, mr_error *err);
/* The same, for an answer that is due: it waits no longer than MR_MAX_ANSWER_TIMEOUTS. */
mr_rpc_frame *mr_link_answer(mr_link *link, mr_rpc_type type, mr_error *err);
/* Waits that long for a receive to be able to return at once, and says whether it can. */
bool mr_link_await_news(mr_link *link);
/* Whether a receive would return at once. */
bool mr_link_has_news(mr_link *link);
/* Whether the other side has greeted it, and shown the key if there is one. */
bool mr_link_is_greeted(const mr_link *link);
/* False after a failure. */
bool mr_link_check(mr_link *link, mr_error *err);

/* Fails the link with `err`, as it is. */
void mr_link_abort(mr_link *link, const mr_error *err);
/* The same for a fault in what the other side sent, whose name is put before `err`. Returns false. */
bool mr_link_blame(mr_link *link, mr_error *err);
/* The same for an answer that did not come in its time. */
bool mr_link_fail_as_stuck(mr_link *link, mr_error *err);
/* Tells the other side why it ends, and gives it a moment to hang up first: a reset could lose the reason. */
void mr_link_refuse(mr_link *link, const mr_error *reason);
