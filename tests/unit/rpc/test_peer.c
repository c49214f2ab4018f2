/* A peer believes nothing that it is sent, and is there for the next worker whatever the last one did. */
#include <math.h>

#include "rpc/supply.h"
#include "tests/unit/rpc/peers.h"

static const mr_stage_limits limits = {8, 2, 64, .n_pages = 3};
static const mr_share share = {.first_layer = 1, .n_layers = 1};
static const atomic_bool never;

typedef struct {
    test_peer peer;
    mr_pool *pool;
    mr_gguf *gguf;
    mr_arch arch;
    mr_supply *supply;
} bench;

static void set_up(bench *b, mr_peer_options options) {
    mr_error err;
    options.host = "unix:a";
    *b = (bench){start_peer(options), mr_pool_create(1, &err), .gguf = mr_gguf_open("toy.gguf", &err)};
    assert_true(mr_arch_read(b->gguf, &b->arch, &err));
    b->supply = mr_supply_create(b->gguf, &b->arch, b->pool, &never);
}

static void tear_down(bench *b) {
    mr_supply_destroy(b->supply);
    mr_gguf_close(b->gguf);
    mr_pool_destroy(b->pool);
    stop_peer(b->peer);
}

static mr_link *send_claim(const bench *b, uint64_t claimant) {
    mr_link *link = mr_link_dial(mr_peer_address(b->peer.peer), (mr_link_options){.timeout_ms = 60000});
    mr_link_send(link, mr_rpc_frame_create(MR_RPC_CLAIM, &claimant, sizeof claimant));
    return link;
}

static mr_link *claim(const bench *b) {
    mr_error err;
    mr_link *link = send_claim(b, 1);
    mr_rpc_frame *info = mr_link_expect(link, MR_RPC_INFO, &err);
    if (!info) fail_msg("%s", err.message);
    free(info);
    return link;
}

static mr_link *load(const bench *b, mr_share layers) {
    mr_error err;
    mr_link *link = claim(b);
    if (!mr_supply_assign(b->supply, link, layers, limits, &err) ||
        !mr_supply_upload(b->supply, link, layers, "a", &err) ||
        !mr_supply_await(link, &(uint64_t){0}, &err)) {
        fail_msg("%s", err.message);
    }
    return link;
}

static void assert_fails(mr_link *link, const char *reason) {
    mr_error err;
    for (mr_rpc_frame *frame; (frame = mr_link_receive(link, &err)); free(frame))
        assert_int_equal(frame->type, MR_RPC_WANT);
    assert_contains(err.message, reason);
    mr_link_destroy(link);
}

static void send_step(mr_link *link, mr_span span, int n_rows, int32_t second_page) {
    mr_buf layout = {0};
    mr_rpc_step_layout(&(mr_step){&span, NULL, (int32_t[]){0, second_page}, 1, n_rows, 0, 2}, &layout);
    float *rows = NULL;
    mr_rpc_frame *frame = mr_rpc_step_encode(mr_buf_str(&layout), n_rows, TOY_WIDTH, &rows);
    for (int i = 0; i < n_rows * TOY_WIDTH; i++) rows[i] = i % 2 ? NAN : INFINITY;
    mr_link_send(link, frame);
    mr_buf_free(&layout);
}

static void a_step_outside_the_limits_is_refused_by_name(void **state) {
    (void)state;
    static const struct {
        mr_span span;
        int n_rows;
        int32_t page;
        const char *reason;
    } cases[] = {
        {{30, 4, .page_table = 0}, 4, 3, "3 as a page"},
        {{30, 4, .page_table = 0}, 4, -1, "as a page"},
        {{61, 4, .page_table = 0}, 4, 1, "65 as the end of a span"},
        {{-1, 4, .page_table = 0}, 4, 1, "the end of a span"},
        {{30, 4, .page_table = 1}, 4, 1, "the end of a page table"},
        {{30, 4, .page_table = -1}, 4, 1, "the end of a page table"},
        {{30, 4, .n_copied = 31}, 4, 1, "31 as the slots to copy"},
        {{30, 4, .n_copied = 1, .source_page = 3}, 4, 1, "3 as the page to copy"},
        {{0, 3, .page_table = 0}, 4, 1, "the rows of all spans"},
        {{0, 9, .page_table = 0}, 9, 1, "9 as a step's rows"},
    };
    bench b;
    set_up(&b, (mr_peer_options){0});
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_error err;
        mr_link *link = load(&b, share);
        send_step(link, (mr_span){60, 4, .n_copied = 28, .source_page = 1}, 4, 2);
        mr_rpc_frame *rows = mr_link_expect(link, MR_RPC_ROWS, &err);
        assert_non_null(rows);
        free(rows);
        send_step(link, cases[i].span, cases[i].n_rows, cases[i].page);
        assert_fails(link, cases[i].reason);
    }
    tear_down(&b);
}

static mr_link *assign(const bench *b, mr_assignment assignment) {
    mr_link *link = claim(b);
    mr_link_send(link, mr_assignment_encode(&assignment));
    return link;
}

static void an_assignment_is_checked_before_any_memory_or_disk_is_taken(void **state) {
    (void)state;
    enum { TENSORS = 10, NORM_BYTES = TOY_WIDTH * sizeof(float) };
    static const mr_digest zeros[TENSORS];
    bench b;
    set_up(&b, (mr_peer_options){.memory_mb = 100, .folder = "untouched"});
    mr_buf outline = {0};
    mr_gguf_write_outline(b.gguf, (const char *[]){"general.architecture", "llama.", NULL}, &outline);
    const mr_str text = mr_buf_str(&outline);
    const mr_stage_limits vast = {8, 2, 64, .n_pages = 1 << 20}, endless = {8, 2, INT32_MAX, .n_pages = 3};

    assert_fails(assign(&b, (mr_assignment){{2, .n_layers = 2}, limits, zeros, TENSORS, text}),
                 "layer 4 of 3");
    assert_fails(assign(&b, (mr_assignment){share, limits, zeros, 9, text}), "9 digests came for 10 tensors");
    assert_fails(assign(&b, (mr_assignment){share, vast, zeros, TENSORS, text}), "the peer has 100 MB");
    assert_fails(assign(&b, (mr_assignment){share, endless, zeros, TENSORS, text}), "as the context");
    assert_fails(assign(&b, (mr_assignment){share, limits, zeros, TENSORS, {text.data, 99}}), "outline");
    static const char *const reasons[] = {"do not have the digest", "a piece of 385 bytes"};
    for (size_t extra = 0; extra < 2; extra++) {
        mr_link *link = assign(&b, (mr_assignment){share, limits, zeros, TENSORS, text});
        mr_link_send(link, mr_rpc_frame_create(MR_RPC_PIECE, NULL, NORM_BYTES + extra));
        assert_fails(link, reasons[extra]);
    }
    assert_int_equal(count_entries("untouched"), 1); /* the note of its speed */
    mr_buf_free(&outline);
    tear_down(&b);
}

static void a_peer_is_its_workers_until_that_one_leaves_or_comes_again(void **state) {
    (void)state;
    bench b;
    set_up(&b, (mr_peer_options){0});
    mr_link *first = load(&b, share);
    assert_fails(send_claim(&b, 2), "serving another worker");
    mr_link *again = load(&b, share);
    assert_fails(first, "connection");
    mr_link_destroy(again);
    tear_down(&b);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_outside_the_limits_is_refused_by_name),
        cmocka_unit_test(an_assignment_is_checked_before_any_memory_or_disk_is_taken),
        cmocka_unit_test(a_peer_is_its_workers_until_that_one_leaves_or_comes_again),
    };
    return cmocka_run_group_tests(tests, enter_scratch_with_cache, leave_scratch);
}
