/* The planner, and the flags that steer it. */
#include "base/alloc.h"
#include "rpc/address.h"
#include "rpc/speed.h"
#include "rpc/split.h"
#include "tests/test.h"

#define GB 1000000000ULL

static const mr_arch large = {.n_layers = 80,
                              .width = 8192,
                              .ffn_width = 28672,
                              .n_heads = 64,
                              .n_kv_heads = 8,
                              .head_size = 128,
                              .vocab_size = 128256};
static const mr_arch small = {.n_layers = 24,
                              .width = 896,
                              .ffn_width = 4864,
                              .n_heads = 14,
                              .n_kv_heads = 2,
                              .head_size = 64,
                              .vocab_size = 151936};

static mr_split_model make_model(const mr_arch *arch, uint64_t layer_bytes) {
    mr_split_model model = {arch, {512, 64, .context_tokens = 2048}, .ends_bytes = 3 * layer_bytes};
    for (int i = 0; i < arch->n_layers; i++) model.layer_bytes[i] = layer_bytes;
    return model;
}

static mr_split_host make_host(uint64_t memory_bytes, int threads, uint64_t speed) {
    mr_split_host host = {"a host", .info = mr_rpc_info_make("i8mm", threads, memory_bytes)};
    host.info.speed = speed;
    return host;
}

static void assert_layers(const mr_split_model *model, mr_split_host *hosts, int count, const int *expected) {
    mr_error err;
    if (!mr_split_plan(model, hosts, count, &err)) fail_msg("%s", err.message);
    for (int i = 0; i < count; i++) assert_int_equal(hosts[i].share.n_layers, expected[i]);
}

static void layers_follow_speed_and_the_worker_is_spared_for_the_head(void **state) {
    (void)state;
    const mr_split_model big = make_model(&large, GB / 2), little = make_model(&small, GB / 100);
    mr_split_host hosts[] = {make_host(99 * GB, 32, 200), make_host(99 * GB, 16, 100),
                             make_host(99 * GB, 16, 100)};
    assert_layers(&big, hosts, 3, (int[]){41, 20, 19});
    assert_layers(&little, hosts + 1, 2, (int[]){16, 8});
    hosts[1].info.speed = 90; /* noise */
    assert_layers(&little, hosts + 1, 2, (int[]){16, 8});
    hosts[1].info.speed = 1;
    assert_layers(&little, hosts + 1, 2, (int[]){0, 24});
}

static void a_slow_moment_moves_no_layers_but_another_machine_does(void **state) {
    (void)state;
    assert_true(mr_speed_note_stands(100, 65) && mr_speed_note_stands(100, 110));
    assert_false(mr_speed_note_stands(65, 100) || mr_speed_note_stands(100, 40) ||
                 mr_speed_note_stands(0, 1));
}

static void a_tensor_split_is_followed_or_refused_by_name(void **state) {
    (void)state;
    const mr_split_model model = make_model(&large, GB / 2);
    mr_split_host hosts[] = {make_host(40 * GB, 1, 1), make_host(40 * GB, 1, 1), make_host(40 * GB, 1, 1)};
    hosts[0].portion = 3;
    hosts[1].portion = 1;
    assert_layers(&model, hosts, 3, (int[]){60, 20, 0});
    hosts[0].info.memory_bytes = 20 * GB;
    mr_error err;
    assert_int_equal(mr_split_plan(&model, hosts, 3, &err), 0);
    assert_contains(err.message, "--tensor-split gives a host 60 layers");
}

/* Each takes all the layers that it can, which places them if anything does. */
static bool could_fit(const mr_split_model *model, const mr_split_host *hosts, int count) {
    mr_stage_limits limits = model->limits;
    limits.n_pages = limits.context_tokens / MR_PAGE_TOKENS;
    int layer = 0;
    for (int i = 0; i < count; i++) {
        const bool is_worker = i == count - 1;
        mr_share share = {layer, 1, is_worker, is_worker};
        for (uint64_t bytes = is_worker ? model->ends_bytes : 0; layer < model->arch->n_layers;
             layer++, share.n_layers++) {
            bytes += model->layer_bytes[layer];
            if (bytes + mr_split_other_bytes(model->arch, limits, share, 4) >
                hosts[i].info.memory_bytes * 95 / 100)
                break;
        }
    }
    return layer == model->arch->n_layers;
}

static void a_model_is_placed_whenever_it_could_be_and_overfills_no_one(void **state) {
    (void)state;
    int n_placed = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        test_rng rng = {seed << 32};
        mr_split_model model = make_model(&small, GB / 4);
        for (int i = 0; i < small.n_layers; i++)
            model.layer_bytes[i] = (uint64_t)test_int(&rng, 200, 600) << 20;
        mr_split_host hosts[5];
        const int count = test_int(&rng, 1, 5);
        for (int i = 0; i < count; i++) {
            hosts[i] = make_host((uint64_t)test_int(&rng, i == count - 1 ? 1500 : 1, 8000) << 20, 4,
                                 (uint64_t)test_int(&rng, 1, 100));
        }
        mr_error err;
        model.limits.n_pages = mr_split_plan(&model, hosts, count, &err);
        assert_int_equal(model.limits.n_pages > 0, could_fit(&model, hosts, count));
        if (!model.limits.n_pages) continue;
        n_placed++;
        assert_true(model.limits.n_pages * MR_PAGE_TOKENS >= model.limits.context_tokens);
        int layer = 0;
        for (int i = 0; i < count; i++) {
            assert_int_equal(hosts[i].share.first_layer, layer);
            uint64_t bytes = mr_split_other_bytes(&small, model.limits, hosts[i].share, 4);
            for (int n = hosts[i].share.n_layers; n > 0; n--) bytes += model.layer_bytes[layer++];
            assert_true(hosts[i].share.n_layers == 0 || bytes <= hosts[i].info.memory_bytes);
        }
        assert_int_equal(layer, small.n_layers);
    }
    assert_in_range(n_placed, 10, 50);
}

static void portions_are_one_for_each_peer_and_perhaps_the_worker(void **state) {
    (void)state;
    static const char *const good[] = {"3,1,0", "3,1", "3/1", " 3 , 1.0 ,0"};
    static const char *const bad[] = {"",     "3",   "3,1,1,1", "3,,1",  "3,1,",
                                      "3,-1", "0,0", "nan,1",   "inf,1", "3;1"};
    mr_error err;
    for (size_t i = 0; i < MR_COUNT(good); i++) {
        double portions[MR_MAX_STAGES] = {0};
        assert_true(mr_split_parse_portions(good[i], 2, portions, &err));
        assert_true(portions[0] == 3 && portions[1] == 1 && portions[2] == 0);
    }
    for (size_t i = 0; i < MR_COUNT(bad); i++) {
        if (mr_split_parse_portions(bad[i], 2, (double[MR_MAX_STAGES]){0}, &err)) fail_msg("%s", bad[i]);
        assert_contains(err.message, "takes 3 numbers");
    }
}

static void addresses_are_read_in_each_form_and_the_rest_refused(void **state) {
    (void)state;
    static const char *const names[] = {"a:1",         "b.example:50052", "[::1]:7", "[fd00::2]:50052",
                                        "unix:/run/p", "unix:q"};
    static const char *const bad[] = {"",     "a,",     "a:",        "a:x",   "a:65536", "a:-1",     ":1",
                                      "[::1", "[::1]x", "tcp://a:1", "unix:", "a b",     "a,a:50052"};
    mr_address all[MR_MAX_STAGES - 1];
    mr_error err;
    int count = 0;
    assert_true(mr_address_parse_list("a:1, b.example,[::1]:7,fd00::2,/run/p,unix:q", all, &count, &err));
    assert_int_equal(count, MR_COUNT(names));
    for (int i = 0; i < count; i++) assert_string_equal(all[i].name, names[i]);
    for (size_t i = 0; i < MR_COUNT(bad); i++) {
        if (mr_address_parse_list(bad[i], all, &count, &err)) fail_msg("%s", bad[i]);
    }
    mr_buf many = {0};
    for (int i = 0; i < MR_MAX_STAGES; i++) mr_buf_printf(&many, "%sa:%d", i ? "," : "", i);
    assert_false(mr_address_parse_list(many.data, all, &count, &err));
    assert_contains(err.message, "more than 31 peers");
    mr_buf_free(&many);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_follow_speed_and_the_worker_is_spared_for_the_head),
        cmocka_unit_test(a_slow_moment_moves_no_layers_but_another_machine_does),
        cmocka_unit_test(a_tensor_split_is_followed_or_refused_by_name),
        cmocka_unit_test(a_model_is_placed_whenever_it_could_be_and_overfills_no_one),
        cmocka_unit_test(portions_are_one_for_each_peer_and_perhaps_the_worker),
        cmocka_unit_test(addresses_are_read_in_each_form_and_the_rest_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
