/* Peers on threads of the test's own, at Unix sockets in its scratch folder. */
#pragma once

#include "base/alloc.h"
#include "base/log.h"
#include "base/pool.h"
#include "rpc/peer.h"
#include "tests/unit/engine/toy_model.h"

typedef struct {
    mr_peer *peer;
    pthread_t thread;
} test_peer;

static inline void *run_peer(void *peer) {
    mr_peer_run(peer);
    return NULL;
}

static inline test_peer start_peer(mr_peer_options options) {
    mr_error err;
    options.threads = 1;
    options.folder = options.folder ? options.folder : "tensors";
    test_peer running = {.peer = mr_peer_create(&options, &err)};
    if (!running.peer || !mr_thread_start(&running.thread, "peer", run_peer, running.peer, &err))
        fail_msg("%s", err.message);
    return running;
}

static inline void stop_peer(test_peer running) {
    mr_peer_stop(running.peer);
    pthread_join(running.thread, NULL);
    mr_peer_destroy(running.peer);
}

static inline int enter_scratch_with_cache(void **state) {
    mr_log_set_level(MR_LOG_ERROR);
    return enter_scratch_with_model(state) || setenv("MILLRACE_CACHE", *state, 1);
}
