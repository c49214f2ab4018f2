#include "rpc/chain.h"

#include <string.h>

#include "base/alloc.h"
#include "engine/forward.h"
#include "rpc/protocol.h"

typedef struct {
    mr_buf layout;
    int n_rows;
} flying_step;

typedef struct {
    mr_chain *chain;
    mr_hop hop;
    _Atomic uint64_t n_sent;
    uint64_t n_received;
    pthread_t relay;
} station;

struct mr_chain {
    const mr_model_weights *weights;
    mr_pool *pool;
    int width;
    station stations[MR_MAX_STAGES];
    int n_stations, n_relays;
    flying_step *steps; /* a ring: a place is reused only after its step has passed every station */
    size_t n_places;
    mr_rpc_frame *last_rows;
};

static void send_step(station *to, mr_rpc_frame *frame) {
    to->n_sent++;
    mr_link_send(to->hop.link, frame);
}

/* A station may wait any time for a step, but not for the rows of one that it was sent. */
static bool await_rows(const station *from, mr_error *err) {
    for (;;) {
        const bool are_due = from->n_sent > from->n_received;
        if (mr_link_await_news(from->hop.link)) return true;
        if (are_due) return mr_link_fail_as_stuck(from->hop.link, err);
    }
}

/* *frame is the caller's to free. */
static const float *receive_rows(station *from, mr_rpc_frame **frame, const flying_step **step,
                                 mr_error *err) {
    const mr_chain *chain = from->chain;
    *frame = await_rows(from, err) ? mr_link_expect(from->hop.link, MR_RPC_ROWS, err) : NULL;
    if (!*frame) return NULL;
    const float *rows = NULL;
    int64_t busy_ns = 0;
    if (from->n_received == from->n_sent) {
        mr_error_set(err, MR_BAD_INPUT, "it sent rows for no step");
    } else {
        *step = &chain->steps[from->n_received++ % chain->n_places];
        rows = mr_rpc_rows_decode(*frame, (*step)->n_rows, chain->width, &busy_ns, err);
    }
    if (rows) *from->hop.busy_ns += busy_ns;
    if (!rows) mr_link_blame(from->hop.link, err);
    return rows;
}

static void *relay(void *context) {
    station *from = context;
    const mr_chain *chain = from->chain;
    mr_error err;
    mr_rpc_frame *frame = NULL;
    const flying_step *step = NULL;
    for (const float *rows; (rows = receive_rows(from, &frame, &step, &err)); free(frame)) {
        float *copy = NULL;
        mr_rpc_frame *next = mr_rpc_step_encode(mr_buf_str(&step->layout), step->n_rows, chain->width, &copy);
        memcpy(copy, rows, (size_t)step->n_rows * (size_t)chain->width * sizeof *rows);
        send_step(from + 1, next);
    }
    free(frame);
    mr_link_abort(chain->stations[chain->n_stations - 1].hop.link, &err);
    return NULL;
}

mr_chain *mr_chain_create(const mr_hop *hops, int n_hops, const mr_model_weights *weights, mr_pool *pool,
                          mr_stage_limits limits, mr_error *err) {
    mr_chain *chain = mr_alloc(1, sizeof *chain);
    *chain = (mr_chain){weights, pool, weights->arch.width, .n_stations = n_hops,
                        .n_places = (size_t)limits.lookahead + 1};
    chain->steps = mr_alloc(chain->n_places, sizeof *chain->steps);
    for (int i = 0; i < n_hops; i++) {
        chain->stations[i] = (station){chain, .hop = hops[i]};
        mr_link_allow(hops[i].link, mr_rpc_rows_bytes(limits.max_rows, chain->width));
    }
    for (; chain->n_relays < n_hops - 1; chain->n_relays++) {
        station *from = &chain->stations[chain->n_relays];
        if (mr_thread_start(&from->relay, "mr-relay", relay, from, err)) continue;
        mr_chain_destroy(chain);
        return NULL;
    }
    return chain;
}

void mr_chain_destroy(mr_chain *chain) {
    if (!chain) return;
    for (int i = 0; i < chain->n_stations; i++)
        mr_link_abort(chain->stations[i].hop.link, &(mr_error){MR_UNAVAILABLE, "the chain was taken down"});
    for (int i = 0; i < chain->n_relays; i++) pthread_join(chain->stations[i].relay, NULL);
    for (size_t i = 0; i < chain->n_places; i++) mr_buf_free(&chain->steps[i].layout);
    free(chain->steps);
    free(chain->last_rows);
    free(chain);
}

typedef struct {
    const mr_chain *chain;
    const mr_step *step;
    float *rows;
} embedding;

static void embed_row(void *context, int row, int thread) {
    (void)thread;
    const embedding *work = context;
    const mr_span *span = work->step->spans;
    int offset = row;
    for (; offset >= span->n_rows; span++) offset -= span->n_rows;
    mr_forward_embed(work->chain->weights, work->step->tokens[row], span->first_position + offset,
                     work->rows + (size_t)row * (size_t)work->chain->width);
}

void mr_chain_start(mr_chain *chain, const mr_step *step) {
    flying_step *next = &chain->steps[chain->stations->n_sent % chain->n_places];
    next->n_rows = step->n_rows;
    mr_buf_truncate(&next->layout, 0);
    mr_rpc_step_layout(step, &next->layout);
    embedding work = {chain, step, NULL};
    mr_rpc_frame *frame =
        mr_rpc_step_encode(mr_buf_str(&next->layout), step->n_rows, chain->width, &work.rows);
    mr_pool_run(chain->pool, step->n_rows, embed_row, &work);
    send_step(chain->stations, frame);
}

const float *mr_chain_finish(mr_chain *chain, mr_error *err) {
    const flying_step *step = NULL;
    free(chain->last_rows);
    return receive_rows(&chain->stations[chain->n_stations - 1], &chain->last_rows, &step, err);
}
