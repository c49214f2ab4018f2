/* Every architecture gives the same bits however the work is cut, and embeds as it should. That the bits are
 * the right ones is for tests/e2e/test_architectures.py to say. */
#include <math.h>

#include "base/queue.h"
#include "engine/forward.h"
#include "engine/runtime.h"
#include "tests/unit/engine/toy_model.h"

enum { WIDTH = 64, FFN = 96, HEAD_SIZE = 32, LAYERS = 2, CONTEXT = 96, N_JOBS = 6 };

typedef struct {
    const char *architecture;
    const char *matrices, *norms, *outer_norm; /* names, with spaces between them */
    struct {
        const char *key;
        uint32_t value;
    } settings[3];
    uint64_t golden; /* if it changes, answers change: raise MR_ARITHMETIC_VERSION with it */
} model;

#define APART "attn_q attn_k attn_v attn_output ffn_up ffn_down"
#define HEAD_NORMS "attn_norm ffn_norm attn_q_norm attn_k_norm"

enum { QWEN3, GEMMA3, PHI3, GPT2, BERT, POOLED_QWEN3 };

/* clang-format off */
static const model models[] = {
    [QWEN3] = {"qwen3", APART " ffn_gate", HEAD_NORMS, "output_norm", {{0}}, 0x6640482a2a139bfdU},
    [GEMMA3] = {"gemma3", APART " ffn_gate", HEAD_NORMS " post_attention_norm post_ffw_norm", "output_norm",
                {{"attention.sliding_window", 20}, {"attention.sliding_window_pattern", 2}}, 0x2eae24f8d2e0cb60U},
    [PHI3] = {"phi3", "attn_qkv attn_output ffn_up ffn_down", "attn_norm ffn_norm", "output_norm",
              {{"attention.sliding_window", 33}, {"rope.dimension_count", 24}}, 0x35ef5d9399c4e3aaU},
    [GPT2] = {"gpt2", "attn_qkv attn_output ffn_up ffn_down", "attn_norm ffn_norm", "output_norm",
              {{0}}, 0x7d7bf379ba8db8f2U},
    [BERT] = {"bert", APART, "attn_output_norm layer_output_norm", "token_embd_norm",
              {{"pooling_type", MR_POOLING_MEAN}}, 0xfcbb7b7e93ccc6a4U},
    [POOLED_QWEN3] = {"qwen3", APART " ffn_gate", HEAD_NORMS, "output_norm",
                      {{"pooling_type", MR_POOLING_MEAN}}, 0x5c0ab857545712a0U},
};
/* clang-format on */

static void add_module(toy_builder *toy, const model *m, int layer, const char *name) {
    const mr_traits *traits = mr_arch_traits(m->architecture);
    const bool is_norm = strstr(name, "norm"), is_head = strstr(name, "_q_") || strstr(name, "_k_");
    int rows = strstr(name, "qkv") ? 3 * WIDTH : WIDTH, columns = strstr(name, "down") ? FFN : WIDTH;
    if (strstr(name, "_up") || strstr(name, "gate")) rows = traits->fused_gate ? 2 * FFN : FFN;
    char *weight = mr_sprintf("%s.weight", name), *bias = mr_sprintf("%s.bias", name);
    if (is_norm) toy_tensor(toy, layer, weight, MR_TYPE_F32, is_head ? HEAD_SIZE : WIDTH, 1);
    if (!is_norm) toy_tensor(toy, layer, weight, layer ? MR_TYPE_Q4_0 : MR_TYPE_Q5_0, columns, rows);
    if (traits->layer_norms) toy_tensor(toy, layer, bias, MR_TYPE_F32, rows, 1);
    free(weight);
    free(bias);
}

static void put_setting(toy_builder *toy, const model *m, const char *name, uint32_t value) {
    char *key = mr_sprintf("%s.%s", m->architecture, name);
    if (strstr(name, "epsilon")) {
        mr_gguf_put_f32(toy->writer, key, 1e-5F);
    } else {
        mr_gguf_put_u32(toy->writer, key, value);
    }
    free(key);
}

static void write_model(const model *m) {
    const mr_traits *traits = mr_arch_traits(m->architecture);
    toy_builder toy = {mr_gguf_writer_create(), {0}, {0}};
    mr_gguf_put_string(toy.writer, "general.architecture", mr_str_of(m->architecture));
    put_setting(&toy, m, "block_count", LAYERS);
    put_setting(&toy, m, "context_length", CONTEXT);
    put_setting(&toy, m, "embedding_length", WIDTH);
    put_setting(&toy, m, "feed_forward_length", FFN);
    put_setting(&toy, m, "attention.head_count", WIDTH / HEAD_SIZE);
    put_setting(&toy, m,
                traits->layer_norms ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon", 0);
    for (size_t i = 0; m->settings[i].key; i++)
        put_setting(&toy, m, m->settings[i].key, m->settings[i].value);
    toy_vocabulary(&toy);
    toy_tensor(&toy, -1, "token_embd.weight", MR_TYPE_Q8_0, WIDTH, N_TOKENS);
    if (traits->layer_norms) toy_tensor(&toy, -1, "position_embd.weight", MR_TYPE_F16, WIDTH, CONTEXT);
    if (traits->is_encoder) toy_tensor(&toy, -1, "token_types.weight", MR_TYPE_F32, WIDTH, 2);
    add_module(&toy, m, -1, m->outer_norm);
    char *names = mr_sprintf("%s %s", m->matrices, m->norms), *rest = NULL;
    for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        for (int layer = 0; layer < LAYERS; layer++) add_module(&toy, m, layer, name);
    }
    free(names);
    toy_finish(&toy, "model.gguf");
}

static mr_engine *create(mr_engine_options options) {
    mr_error err;
    options.model_path = "model.gguf";
    mr_engine *engine = mr_engine_create(&options, &err);
    if (!engine) fail_msg("%s", err.message);
    return engine;
}

/* Texts share their first 40 tokens. */
static mr_request make_request(bool embeds, int n_tokens) {
    mr_buf text = {0};
    for (int i = 0; i < n_tokens; i++) mr_buf_add_byte(&text, 'd' + (i < 40 ? i : i * n_tokens) % 19);
    mr_request request = mr_request_default();
    *(embeds ? &request.input : &request.prompt) = mr_buf_take(&text);
    request.max_tokens = 6;
    request.ignore_eos = true;
    request.logprobs = !embeds;
    return request;
}

static mr_completion answer(mr_engine *engine, mr_request request) {
    mr_completion completion;
    void *tag = NULL;
    assert_true(mr_engine_submit(engine, &request, NULL));
    assert_true(mr_engine_poll(engine, MR_WAIT_FOREVER, &tag, &completion));
    return completion;
}

static uint64_t run_jobs(bool embeds, mr_engine_options options) {
    static const int lengths[N_JOBS] = {90, 1, 62, 32, 33, 77};
    mr_engine *engine = create(options);
    uint64_t digests[N_JOBS] = {0};
    for (int i = 0; i < N_JOBS; i++) {
        mr_request request = make_request(embeds, lengths[i]);
        assert_true(mr_engine_submit(engine, &request, &digests[i]));
    }
    for (int i = 0; i < N_JOBS; i++) {
        mr_completion done;
        void *tag = NULL;
        assert_true(mr_engine_poll(engine, MR_WAIT_FOREVER, &tag, &done));
        assert_int_equal(done.error.status, MR_OK);
        assert_int_equal(done.n_embedding, embeds ? WIDTH : 0);
        uint64_t *digest = tag;
        if (embeds) *digest = mr_hash(0, done.embedding, WIDTH * sizeof(float));
        for (size_t t = 0; t < done.n_logprobs; t++)
            *digest = mr_hash(*digest, &done.logprobs[t].logprob, sizeof(float));
        mr_completion_free(&done);
    }
    mr_engine_destroy(engine);
    return mr_hash(0, digests, sizeof digests);
}

static const mr_engine_options cuts[] = {
    {.threads = 1, .parallel = 1, .batch_rows = 1},
    {.threads = 3, .batch_rows = 13},
    {.threads = 2, .kv_tokens = CONTEXT},
};

static void batches_threads_and_tiers_change_no_bit(void **state) {
    (void)state;
    size_t n_tiers = 0;
    const mr_tier *tiers = mr_kernels_tiers(&n_tiers);
    for (size_t m = 0; m < MR_COUNT(models); m++) {
        write_model(&models[m]);
        for (size_t i = 0; i < MR_COUNT(cuts); i++)
            assert_int_equal(run_jobs(m >= BERT, cuts[i]), models[m].golden);
        for (size_t i = 0; i < n_tiers; i++) {
            if (!tiers[i].is_supported()) continue;
            mr_engine_options options = {.kernels = tiers[i].kernels->name, .threads = 1};
            assert_int_equal(run_jobs(m >= BERT, options), models[m].golden);
        }
    }
}

static void each_way_to_pool_has_bits_of_its_own_in_any_batch(void **state) {
    (void)state;
    for (size_t m = BERT; m <= POOLED_QWEN3; m++) {
        write_model(&models[m]);
        uint64_t digests[] = {[MR_POOLING_MEAN] = models[m].golden, [MR_POOLING_LAST] = 0};
        for (mr_pooling way = MR_POOLING_CLS; way <= MR_POOLING_LAST; way++) {
            digests[way] = run_jobs(true, (mr_engine_options){.threads = 1, .pooling = way});
            assert_int_not_equal(digests[way], digests[way - 1]);
            assert_int_equal(
                run_jobs(true, (mr_engine_options){.threads = 1, .batch_rows = 7, .pooling = way}),
                digests[way]);
        }
    }
}

/* A hash of one step's result and of the weights, with the model in stages of so many layers. */
static uint64_t run_stages(int n_layers) {
    enum { N_ROWS = 50 };
    mr_error err;
    mr_arch arch;
    mr_pool *pool = mr_pool_create(1, &err);
    mr_gguf *gguf = mr_gguf_open("model.gguf", &err);
    assert_true(mr_arch_read(gguf, &arch, &err));
    int32_t tokens[N_ROWS];
    for (int i = 0; i < N_ROWS; i++) tokens[i] = i * 5 % N_TOKENS;
    const mr_step step = {
        &(mr_span){0, N_ROWS, .n_outputs = N_ROWS}, tokens, (int32_t[]){1, 0}, 1, N_ROWS, N_ROWS, 2};
    const mr_stage_limits limits = {N_ROWS, N_ROWS, CONTEXT, .n_pages = 2};
    float rows[N_ROWS * WIDTH]; /* all of the hidden values, or the first rows of logits */
    uint64_t hash = 0;
    for (int first = 0; first < LAYERS; first += n_layers) {
        mr_model_weights *weights = mr_model_weights_load(gguf, &arch, first, n_layers, pool, &err);
        mr_stage *stage = mr_forward_create(weights, mr_kernels_pick(NULL, &err), pool, limits, &err);
        memcpy(rows, stage->run(stage, &step, first ? rows : NULL, &err), sizeof rows);
        hash += weights->hash;
        stage->destroy(stage);
        mr_model_weights_destroy(weights);
    }
    mr_gguf_close(gguf);
    mr_pool_destroy(pool);
    return mr_hash(hash, rows, sizeof rows);
}

static void where_a_model_is_cut_into_stages_changes_no_bit(void **state) {
    (void)state;
    for (size_t m = 0; m < MR_COUNT(models); m++) {
        write_model(&models[m]);
        assert_int_equal(run_stages(1), run_stages(LAYERS));
    }
}

static void an_embedding_has_length_one_and_no_text(void **state) {
    (void)state;
    write_model(&models[BERT]);
    mr_engine *engine = create((mr_engine_options){0});
    mr_completion done = answer(engine, make_request(true, CONTEXT));
    double squares = 0;
    for (size_t i = 0; i < done.n_embedding; i++) squares += (double)done.embedding[i] * done.embedding[i];
    assert_true(fabs(squares - 1) < 1e-6);
    assert_null(done.text.data);
    assert_int_equal(done.prompt_tokens, CONTEXT);
    assert_int_equal(done.completion_tokens, 0);
    assert_int_equal(mr_engine_get_stats(engine).generated_tokens, 0);
    mr_completion_free(&done);
    mr_engine_destroy(engine);
}

static void a_job_that_does_not_suit_the_model_says_why(void **state) {
    (void)state;
    static const struct {
        int model, context, n_tokens;
        bool embeds;
        mr_status status;
        const char *message;
    } cases[] = {
        {BERT, 0, 5, false, MR_BAD_JOB, "has prompt, but the model gives embeddings"},
        {QWEN3, 0, 5, true, MR_BAD_JOB, "has input, but the model generates text"},
        {BERT, 0, CONTEXT + 1, true, MR_JOB_TOO_LONG, "has 97 tokens, but the context holds 96"},
        {BERT, 32, 33, true, MR_JOB_TOO_LONG, "raise --ctx-size"},
        {POOLED_QWEN3, 0, 0, true, MR_BAD_JOB, "the input is empty"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        write_model(&models[cases[i].model]);
        mr_engine *engine = create((mr_engine_options){.context_tokens = cases[i].context});
        mr_completion done = answer(engine, make_request(cases[i].embeds, cases[i].n_tokens));
        assert_int_equal(done.error.status, cases[i].status);
        assert_contains(done.error.message, cases[i].message);
        assert_null(done.embedding);
        mr_engine_destroy(engine);
    }
}

static void settings_that_cannot_be_honoured_are_refused_by_name(void **state) {
    (void)state;
    static const struct {
        int model, context;
        const char *key;
        uint32_t value;
        const char *message;
    } cases[] = {
        {GPT2, CONTEXT + 1, NULL, 0, "has only 96 positions"},
        {BERT, 0, NULL, 0, "give --pooling"},
        {BERT, 0, "pooling_type", 4, "reranker"},
        {QWEN3, 0, "final_logit_softcapping", 30, "qwen3.final_logit_softcapping is 30"},
        {QWEN3, 0, "attention.key_length", 16, "multiple of 32"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        model changed = models[cases[i].model];
        changed.settings[0].key = cases[i].key;
        changed.settings[0].value = cases[i].value;
        write_model(&changed);
        mr_error err;
        assert_null(
            mr_runtime_create(&(mr_engine_options){"model.gguf", .context_tokens = cases[i].context}, &err));
        assert_contains(err.message, cases[i].message);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batches_threads_and_tiers_change_no_bit),
        cmocka_unit_test(each_way_to_pool_has_bits_of_its_own_in_any_batch),
        cmocka_unit_test(where_a_model_is_cut_into_stages_changes_no_bit),
        cmocka_unit_test(an_embedding_has_length_one_and_no_text),
        cmocka_unit_test(a_job_that_does_not_suit_the_model_says_why),
        cmocka_unit_test(settings_that_cannot_be_honoured_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
