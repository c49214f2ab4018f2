/* An engine over peers answers as one machine does, whatever becomes of them. */
#include "base/clock.h"
#include "base/queue.h"
#include "rpc/shards.h"
#include "tests/unit/rpc/peers.h"

enum { N_JOBS = 5 };

static const mr_engine_options roomy = {.model_path = "toy.gguf", .threads = 1};
static uint64_t expected; /* of one machine with those options */

static mr_engine *create(mr_engine_options options, mr_rpc_options rpc) {
    mr_error err;
    mr_runtime *runtime =
        rpc.peers ? mr_shards_runtime_create(&options, &rpc, &err) : mr_runtime_create(&options, &err);
    if (!runtime) fail_msg("%s", err.message);
    return mr_engine_start(runtime, &err);
}

/* All start with the same page. */
static void submit_all(mr_engine *engine) {
    for (int i = 0; i < N_JOBS; i++) {
        mr_buf prompt = {0};
        for (int at = 0; at < 36 + 2 * i; at++) mr_buf_add_byte(&prompt, 'd' + (at < 34 ? at : at * i) % 19);
        mr_request request = mr_request_default();
        request.prompt = mr_buf_take(&prompt);
        request.max_tokens = 1 + 3 * i;
        request.sampling.temperature = 1;
        request.ignore_eos = request.logprobs = true;
        assert_true(mr_engine_submit(engine, &request, engine));
    }
}

/* A sum over the answers, whose order may differ. */
static uint64_t collect(mr_engine *engine, int count) {
    uint64_t sum = 0;
    for (int i = 0; i < count; i++) {
        mr_completion answer;
        assert_true(mr_engine_poll(engine, MR_WAIT_FOREVER, &(void *){0}, &answer));
        assert_string_equal(answer.error.message, "");
        uint64_t hash = mr_hash(0, mr_engine_fingerprint(engine), 16);
        for (size_t at = 0; at < answer.n_logprobs; at++)
            hash = mr_hash(hash + (uint64_t)answer.logprobs[at].token, &answer.logprobs[at].logprob,
                           sizeof(float));
        sum += hash;
        mr_completion_free(&answer);
    }
    return sum;
}

static uint64_t answer_all(mr_engine *engine) {
    submit_all(engine);
    return collect(engine, N_JOBS);
}

static uint64_t answers_alone(mr_engine_options options) {
    mr_engine *engine = create(options, (mr_rpc_options){0});
    const uint64_t answers = answer_all(engine);
    mr_engine_destroy(engine);
    return answers;
}

static void assert_layers(mr_engine *engine, int peer, int n_layers) {
    mr_stage_load loads[MR_MAX_STAGES];
    assert_true(mr_engine_get_loads(engine, loads) > peer);
    assert_int_equal(loads[peer].n_layers, n_layers);
    assert_true(n_layers == 0 || loads[peer].busy_ns > 0);
}

static void every_cut_gives_one_machines_answers_and_fingerprint(void **state) {
    (void)state;
    put_file("key", MR_STR("0123456789abcdef0123456789abcdef\n"));
    const test_peer a = start_peer((mr_peer_options){.host = "unix:a", .key_file = "key"}),
                    b = start_peer((mr_peer_options){.host = "unix:b", .key_file = "key"});
    static const char *const splits[] = {"1,1,1", "2,1,0", "0,0,1"};
    for (size_t i = 0; i < MR_COUNT(splits); i++) {
        mr_engine *engine = create(roomy, (mr_rpc_options){"unix:a,unix:b", splits[i], .key_file = "key"});
        assert_int_equal(answer_all(engine), expected);
        assert_layers(engine, 0, splits[i][0] - '0');
        assert_true(mr_engine_get_stats(engine).cached_tokens >
                    (N_JOBS - 1) * MR_PAGE_TOKENS); /* some copied */
        mr_engine_destroy(engine);
    }

    mr_engine_options tight = {"toy.gguf",           .threads = 2,    .batch_rows = 13,
                               .context_tokens = 96, .kv_tokens = 96, .kv_types = {MR_KV_Q8_0, MR_KV_F16}};
    mr_engine *engine = create(tight, (mr_rpc_options){"unix:a,unix:b", "1,1,1", .key_file = "key"});
    assert_int_equal(answer_all(engine), answers_alone(tight));
    mr_engine_destroy(engine);
    stop_peer(a);
    stop_peer(b);
}

static void a_peer_that_restarts_stays_away_or_returns_changes_no_answer(void **state) {
    (void)state;
    const mr_peer_options options = {.host = "unix:a"};
    test_peer a = start_peer(options), b = start_peer((mr_peer_options){.host = "unix:b"});
    mr_engine *engine = create(roomy, (mr_rpc_options){"unix:a,unix:b", "1,1,1", .timeout_s = 1});
    submit_all(engine);
    const uint64_t first = collect(engine, 1);
    stop_peer(a);
    a = start_peer(options);
    assert_int_equal(first + collect(engine, N_JOBS - 1), expected);

    stop_peer(a);
    assert_int_equal(answer_all(engine), expected);
    assert_layers(engine, 0, 0);

    a = start_peer(options);
    for (mr_stage_load loads[MR_MAX_STAGES]; mr_engine_get_loads(engine, loads) && !loads[0].n_layers;) {
        mr_sleep_ms(250);
        assert_int_equal(answer_all(engine), expected);
    }
    mr_engine_destroy(engine);
    stop_peer(a);
    stop_peer(b);
}

static void a_peer_that_keeps_failing_or_refuses_its_share_is_left_out(void **state) {
    (void)state;
    put_file("no-folder", MR_STR(""));
    for (int refuses = 0; refuses < 2; refuses++) {
        test_peer a = start_peer((mr_peer_options){.host = "unix:a"});
        mr_engine *engine = create(roomy, (mr_rpc_options){"unix:a", .tensor_split = "2,1"});
        for (int left = refuses ? 1 : MR_MAX_PEER_FAILURES; left > 0; left--) {
            stop_peer(a);
            a = start_peer((mr_peer_options){.host = "unix:a", .folder = refuses ? "doomed" : NULL});
            if (refuses) assert_int_equal(rmdir("doomed") || rename("no-folder", "doomed"), 0);
            assert_int_equal(answer_all(engine), expected);
            assert_layers(engine, 0, left > 1 ? 2 : 0);
        }
        mr_engine_destroy(engine);
        stop_peer(a);
    }
}

static void an_engine_that_waits_for_a_peer_can_be_destroyed(void **state) {
    (void)state;
    const test_peer a = start_peer((mr_peer_options){.host = "unix:a"});
    mr_engine *engine = create(roomy, (mr_rpc_options){"unix:a", "1,1", .timeout_s = 86400});
    stop_peer(a);
    submit_all(engine);
    assert_false(mr_engine_poll(engine, 50, &(void *){0}, &(mr_completion){0}));
    mr_engine_destroy(engine);
}

static int set_up(void **state) {
    const int status = enter_scratch_with_cache(state);
    expected = answers_alone(roomy);
    return status;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cut_gives_one_machines_answers_and_fingerprint),
        cmocka_unit_test(a_peer_that_restarts_stays_away_or_returns_changes_no_answer),
        cmocka_unit_test(a_peer_that_keeps_failing_or_refuses_its_share_is_left_out),
        cmocka_unit_test(an_engine_that_waits_for_a_peer_can_be_destroyed),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch);
}
