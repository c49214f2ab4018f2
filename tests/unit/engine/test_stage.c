/* The forward pass gives the same logits however the work is cut, and bad model files are refused. */
#include "engine/forward.h"
#include "engine/runtime.h"
#include "tests/unit/engine/toy_model.h"

enum { N_POSITIONS = 100, N_PAGES = 4, MAX_STAGES = TOY_LAYERS };

typedef struct {
    const mr_kernels *kernels;
    int threads;
    int chunk; /* rows a step */
    int layers_per_stage;
} cutting;

typedef struct {
    uint64_t logits, weights;
} hashes;

/* Also leaves the last row of logits in `last`. */
static hashes run_with_kv(cutting cut, mr_kv_types kv_types, float last[N_TOKENS]) {
    static const int32_t pages[N_PAGES] = {2, 0, 3, 1};
    mr_error err;
    mr_arch arch;
    mr_pool *pool = mr_pool_create(cut.threads, &err);
    mr_gguf *gguf = mr_gguf_open("toy.gguf", &err);
    assert_true(mr_arch_read(gguf, &arch, &err));

    hashes result = {0};
    mr_model_weights *weights[MAX_STAGES];
    mr_stage *stages[MAX_STAGES];
    int n_stages = 0;
    for (int first = 0; first < TOY_LAYERS; first += cut.layers_per_stage, n_stages++) {
        weights[n_stages] = mr_model_weights_load(
            gguf, &arch, first, MR_MIN(cut.layers_per_stage, TOY_LAYERS - first), pool, &err);
        stages[n_stages] = mr_forward_create(
            weights[n_stages], cut.kernels, pool,
            (mr_stage_limits){cut.chunk, cut.chunk, TOY_CONTEXT, N_PAGES, kv_types, 0}, &err);
        result.weights += weights[n_stages]->hash;
    }

    int32_t tokens[N_POSITIONS];
    test_rng rng = {1};
    for (int i = 0; i < N_POSITIONS; i++) tokens[i] = test_int(&rng, 0, N_TOKENS - 1);
    for (int at = 0; at < N_POSITIONS; at += cut.chunk) { /* logits are wanted for the second half */
        int n_rows = MR_MIN(cut.chunk, N_POSITIONS - at),
            n_outputs = MR_MAX(0, at + n_rows - MR_MAX(at, N_POSITIONS / 2));
        mr_step step = {&(mr_span){at, n_rows, .n_outputs = n_outputs},
                        tokens + at,
                        pages,
                        1,
                        n_rows,
                        n_outputs,
                        N_PAGES};
        const float *rows = NULL;
        for (int i = 0; i < n_stages; i++) rows = stages[i]->run(stages[i], &step, rows, &err);
        for (int i = 0; i < n_outputs; i++, rows += mr_logits_stride(N_TOKENS)) {
            result.logits = mr_hash(result.logits, rows, mr_logits_stride(N_TOKENS) * sizeof(float));
            memcpy(last, rows, N_TOKENS * sizeof *last);
        }
    }
    for (int i = 0; i < n_stages; i++) {
        stages[i]->destroy(stages[i]);
        mr_model_weights_destroy(weights[i]);
    }
    mr_gguf_close(gguf);
    mr_pool_destroy(pool);
    return result;
}

static hashes run_sequence(cutting cut) {
    float last[N_TOKENS];
    return run_with_kv(cut, (mr_kv_types){0}, last);
}

/* If one of these changes, answers change: raise MR_ARITHMETIC_VERSION with it. */
#define GOLDEN_LOGITS 0x6dbe8d71304c31b6U
#define GOLDEN_8_BIT_LOGITS 0xbc1cd5522f64910dU

static void every_tier_on_every_host_gives_the_golden_logits(void **state) {
    (void)state;
    size_t count = 0;
    const mr_tier *tiers = mr_kernels_tiers(&count);
    for (size_t i = 0; i < count; i++) {
        if (tiers[i].is_supported())
            assert_int_equal(run_sequence((cutting){tiers[i].kernels, 1, N_POSITIONS, TOY_LAYERS}).logits,
                             GOLDEN_LOGITS);
    }
}

static void chunks_threads_and_stages_change_no_bit(void **state) {
    (void)state;
    mr_error err;
    const mr_kernels *kernels = mr_kernels_pick(NULL, &err);
    const cutting cuts[] = {
        {kernels, 1, 1, 3}, {kernels, 3, 7, 1}, {kernels, 2, 33, 2}, {kernels, 12, N_POSITIONS, 3}};
    uint64_t weights = run_sequence(cuts[0]).weights;
    for (size_t i = 0; i < MR_COUNT(cuts); i++) {
        hashes result = run_sequence(cuts[i]);
        assert_int_equal(result.logits, GOLDEN_LOGITS);
        assert_int_equal(result.weights, weights);
    }
}

static void an_8_bit_cache_is_close_to_f16_and_as_exact(void **state) {
    (void)state;
    mr_error err;
    const mr_kernels *kernels = mr_kernels_pick(NULL, &err);
    const cutting whole = {kernels, 1, N_POSITIONS, TOY_LAYERS};
    const mr_kv_types types[] = {{MR_KV_Q8_0, MR_KV_F16}, {MR_KV_F16, MR_KV_Q8_0}, {MR_KV_Q8_0, MR_KV_Q8_0}};
    float exact[N_TOKENS], near[N_TOKENS];
    run_with_kv(whole, (mr_kv_types){0}, exact);
    for (size_t i = 0; i < MR_COUNT(types); i++) {
        run_with_kv(whole, types[i], near);
        float error = 0, size = 0;
        for (int t = 0; t < N_TOKENS; t++) {
            error += (near[t] - exact[t]) * (near[t] - exact[t]);
            size += exact[t] * exact[t];
        }
        assert_true(error > 0 && error < size / 400);
    }
    const cutting cuts[] = {whole, {kernels, 1, 1, 3}, {kernels, 3, 7, 1}};
    for (size_t i = 0; i < MR_COUNT(cuts); i++)
        assert_int_equal(run_with_kv(cuts[i], types[2], near).logits, GOLDEN_8_BIT_LOGITS);
}

static void the_cache_types_are_part_of_the_fingerprint(void **state) {
    (void)state;
    mr_error err;
    mr_runtime *runtimes[3];
    for (int i = 0; i < 3; i++) {
        mr_kv_types types = {i == 1 ? MR_KV_Q8_0 : MR_KV_F16, i == 2 ? MR_KV_Q8_0 : MR_KV_F16};
        runtimes[i] = mr_runtime_create(
            &(mr_engine_options){.model_path = "toy.gguf", .kernels = "scalar", .kv_types = types}, &err);
    }
    for (int i = 0; i < 3; i++)
        assert_string_not_equal(runtimes[i]->fingerprint, runtimes[(i + 1) % 3]->fingerprint);
    assert_true(runtimes[1]->kv_token_bytes < runtimes[0]->kv_token_bytes);
    for (int i = 0; i < 3; i++) mr_runtime_destroy(runtimes[i]);
}

static void a_model_that_we_would_misread_is_refused_by_name(void **state) {
    (void)state;
    static const struct {
        toy_flaws flaws;
        const char *message;
    } cases[] = {
        {{.architecture = "mamba"}, "architecture \"mamba\" is not supported"},
        {{.key = "llama.expert_count", .value = 8}, "llama.expert_count is 8"},
        {{.key = "llama.block_count", .value = 4000000000}, "llama.block_count is 4000000000"},
        {{.key = "llama.block_count", .value = 2}, "blk.2.attn_norm.weight is no part"},
        {{.key = "llama.embedding_length", .value = 100}, "multiple of 32"},
        {{.key = "llama.attention.head_count", .value = 0}, "llama.attention.head_count is 0"},
        {{.key = "llama.attention.head_count_kv", .value = 3}, "over 3 KV heads"},
        {{.key = "llama.rope.dimension_count", .value = 26}, "llama.rope.dimension_count is 26"},
        {{.key = "llama.feed_forward_length", .value = 512}, "blk.0.ffn_gate.weight is 256 by 96"},
        {{.extra_tensor = "blk.0.attn_q_norm.weight"}, "blk.0.attn_q_norm.weight is no part"},
        {{.missing_tensor = "blk.1.ffn_up.weight"}, "blk.1.ffn_up.weight is missing"},
        {{.nan_tensor = "blk.0.attn_v.weight"}, "blk.0.attn_v.weight holds values that are not finite"},
        {{.nan_tensor = "blk.1.ffn_down.weight"}, "blk.1.ffn_down.weight holds values that are not finite"},
        {{.nan_tensor = "blk.2.ffn_gate.weight"}, "blk.2.ffn_gate.weight holds values that are not finite"},
        {{.nan_tensor = "blk.2.ffn_norm.weight"}, "blk.2.ffn_norm.weight holds values that are not finite"},
        {{.nan_tensor = "output_norm.weight"}, "output_norm.weight holds values that are not finite"},
        {{.missing_tensor = "token_embd.weight"}, "token_embd.weight is missing"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_error err;
        write_toy_model("bad.gguf", cases[i].flaws);
        assert_null(
            mr_runtime_create(&(mr_engine_options){.model_path = "bad.gguf", .kernels = "scalar"}, &err));
        assert_contains(err.message, "bad.gguf: ");
        assert_contains(err.message, cases[i].message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tier_on_every_host_gives_the_golden_logits),
        cmocka_unit_test(chunks_threads_and_stages_change_no_bit),
        cmocka_unit_test(an_8_bit_cache_is_close_to_f16_and_as_exact),
        cmocka_unit_test(the_cache_types_are_part_of_the_fingerprint),
        cmocka_unit_test(a_model_that_we_would_misread_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, enter_scratch_with_model, leave_scratch);
}
