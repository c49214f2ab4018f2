/* Labels, schemas, samples, prompt logprobs and speculation, through the engine's door. In the toy
 * vocabulary, each letter from d to w is a token. */
#include <math.h>

#include "engine/runtime.h"
#include "tests/unit/engine/toy_engine.h"

#define SCHEMA                                                                                               \
    "{\"type\":\"object\",\"properties\":{\"z\":{\"enum\":[\"dd\",\"ee\"]},\"a\":{\"type\":\"boolean\"}},"   \
    "\"required\":[\"a\",\"z\"],\"additionalProperties\":false}"

enum { MAX_LABELS = 8, N_JOBS = 30 };

static mr_request random_request(test_rng *rng, int n_prompt, int max_tokens) {
    mr_buf prompt = {0};
    for (int i = 0; i < n_prompt; i++)
        mr_buf_add_byte(&prompt, i < 40 ? 'd' + i % 3 : test_int(rng, 'd', 'f'));
    mr_request request = prompt_request(prompt.data, max_tokens);
    request.ignore_eos = false;
    mr_buf_free(&prompt);
    return request;
}

/* Short words of two letters, so that many begin others. */
static void add_labels(mr_request *request, test_rng *rng) {
    request->choices = mr_alloc(MAX_LABELS, sizeof(mr_str));
    for (int left = test_int(rng, 1, MAX_LABELS); left > 0; left--) {
        mr_buf label = {0};
        for (int i = test_int(rng, 1, 5); i > 0; i--) mr_buf_add_byte(&label, test_int(rng, 'd', 'e'));
        bool is_new = true;
        for (size_t i = 0; i < request->n_choices; i++) is_new &= !mr_str_is(request->choices[i], label.data);
        if (is_new) request->choices[request->n_choices++] = mr_buf_take(&label);
        mr_buf_free(&label);
    }
}

static void add_bias(mr_request *request, int32_t token, float bias) {
    request->biases = mr_realloc(request->biases, request->n_biases + 1, sizeof(mr_bias));
    request->biases[request->n_biases++] = (mr_bias){token, bias};
}

/* Of the letters of `text` from `from` on, after the prompt. */
static double probability(mr_engine *engine, mr_str prompt, mr_str text, size_t from) {
    char *whole = mr_sprintf("%s%.*s", prompt.data, (int)text.size, text.data);
    mr_request request = prompt_request(whole, 0);
    request.prompt_logprobs = true;
    mr_completion scored = answer(engine, request);
    assert_int_equal(scored.n_prompt_logprobs, strlen(whole) - 1);
    double sum = 0;
    for (size_t i = prompt.size - 1 + from; i < scored.n_prompt_logprobs; i++)
        sum += scored.prompt_logprobs[i].logprob;
    mr_completion_free(&scored);
    free(whole);
    return exp(sum);
}

static bool begins_any(const mr_request *request, mr_str start, size_t more) {
    for (size_t i = 0; i < request->n_choices; i++) {
        mr_str label = request->choices[i];
        if (label.size >= start.size + more && memcmp(label.data, start.data, start.size) == 0) return true;
    }
    return false;
}

static double weight_of(mr_engine *engine, const mr_request *request, mr_str label) {
    double ends_here = 1;
    for (int letter = 'd'; letter <= 'e'; letter++) {
        mr_str longer = mr_str_of(mr_sprintf("%s%c", label.data, letter));
        if (begins_any(request, longer, 0))
            ends_here -= probability(engine, request->prompt, longer, label.size);
        mr_str_free(&longer);
    }
    return probability(engine, request->prompt, label, 0) * ends_here;
}

static int count_beginnings(const mr_request *request) {
    int count = 0;
    for (int size = 1; size < 5; size++) {
        for (int bits = 0; bits < 1 << size; bits++) {
            char start[4];
            for (int i = 0; i < size; i++) start[i] = (char)('d' + (bits >> i & 1));
            count += begins_any(request, (mr_str){start, (size_t)size}, 1);
        }
    }
    return count;
}

static mr_request labels_request(uint64_t seed) {
    test_rng rng = {seed << 20};
    mr_request request = random_request(&rng, seed % 2 ? 30 + (int)seed / 4 : 2, MR_DEFAULT_MAX_TOKENS);
    add_labels(&request, &rng);
    return request;
}

static void scores_are_those_of_brute_force_for_one_row_a_beginning(void **state) {
    (void)state;
    mr_engine *engine = create((mr_engine_options){.threads = 1});
    for (uint64_t seed = 0; seed < 12; seed++) {
        mr_request request = labels_request(seed);
        const int64_t rows_before = mr_engine_get_stats(engine).step_rows;
        mr_completion scored = answer(engine, labels_request(seed));
        assert_int_equal(mr_engine_get_stats(engine).step_rows - rows_before,
                         scored.prompt_tokens - scored.cached_tokens + count_beginnings(&request));
        assert_int_equal(scored.n_scores, request.n_choices);
        double weights[MAX_LABELS] = {0}, total = 0;
        size_t best = 0;
        for (size_t i = 0; i < request.n_choices; i++) {
            total += weights[i] = weight_of(engine, &request, request.choices[i]);
            if (weights[i] > weights[best]) best = i;
        }
        for (size_t i = 0; i < scored.n_scores; i++) {
            assert_true(mr_str_equal(scored.scores[i].label, request.choices[i]));
            assert_true(fabs(scored.scores[i].probability - weights[i] / total) <=
                        1e-6 * weights[i] / total + 1e-40);
        }
        assert_true(mr_str_equal(scored.text, request.choices[best]));
        assert_int_equal(scored.completion_tokens, scored.text.size);
        mr_completion_free(&scored);
        mr_request_free(&request);
    }
    mr_engine_destroy(engine);
}

static uint64_t digest_logprobs(uint64_t hash, const mr_logprob *list, size_t count) {
    for (size_t i = 0; i < count; i++) {
        hash = mr_hash(mr_hash_mix(hash, (uint64_t)list[i].token), &list[i].logprob, sizeof(float));
        hash = digest_logprobs(hash, list[i].top, list[i].n_top);
    }
    return hash;
}

static uint64_t digest(const mr_completion *completion) {
    if (completion->error.status) fail_msg("%s", completion->error.message);
    uint64_t hash = mr_hash(completion->finish, completion->text.data, completion->text.size);
    hash = digest_logprobs(hash, completion->logprobs, completion->n_logprobs);
    hash = digest_logprobs(hash, completion->prompt_logprobs, completion->n_prompt_logprobs);
    for (size_t i = 0; i < completion->n_scores; i++)
        hash = mr_hash(hash, &completion->scores[i].probability, sizeof(float));
    for (size_t i = 0; i < completion->n_samples; i++)
        hash = mr_hash_mix(hash, digest(&completion->samples[i]));
    return hash;
}

/* Biases hold some answers to the prompt's own letters, so that drafts are right now and then. */
static mr_request varied_request(int number) {
    test_rng rng = {(uint64_t)number << 20};
    mr_request request = random_request(&rng, test_int(&rng, 1, 80), 10 + number % 4 * 8);
    request.prompt_logprobs = number % 5 == 0;
    if (number % 3 == 0) {
        add_labels(&request, &rng);
        return request;
    }
    request.logprobs = true;
    request.top_logprobs = number % 4;
    request.n_samples = number % 7 < 2 ? 3 : 1;
    request.sampling.temperature = number % 2 ? 0 : 1;
    if (number % 6 == 1 || number % 12 == 2) request.json_schema = mr_str_copy(MR_STR(SCHEMA));
    for (int letter = 'd'; letter <= 'd' + number % 4; letter++) add_bias(&request, letter, 100);
    return request;
}

/* A stage that runs each step as it is taken behaves as a chain of stages does. */
static mr_engine *create_with_lookahead(mr_engine_options options, int lookahead) {
    mr_error err;
    options.model_path = "toy.gguf";
    mr_runtime *runtime = mr_runtime_create(&options, &err);
    assert_non_null(runtime);
    runtime->limits.lookahead = lookahead;
    return mr_engine_start(runtime, &err);
}

static uint64_t digest_and_free(mr_completion completion) {
    const uint64_t hash = digest(&completion);
    mr_completion_free(&completion);
    return hash;
}

static uint64_t run_varied(mr_engine_options options, int lookahead, mr_engine_stats *stats) {
    return answer_all(create_with_lookahead(options, lookahead), N_JOBS, varied_request, digest_and_free,
                      stats);
}

/* If this changes, answers change: raise MR_ARITHMETIC_VERSION with it. */
#define GOLDEN_ANSWERS 0x9b256af0c6f0ea61U

static void every_kind_of_answer_is_the_same_however_it_is_computed(void **state) {
    (void)state;
    mr_engine_stats plain, stats;
    const mr_engine_options alone = {.parallel = 1, .threads = 1, .no_speculation = true};
    assert_int_equal(run_varied(alone, 0, &plain), GOLDEN_ANSWERS);
    assert_int_equal(plain.drafted_tokens, 0);

    assert_int_equal(run_varied((mr_engine_options){.parallel = 1, .threads = 1}, 0, &stats), GOLDEN_ANSWERS);
    assert_in_range(stats.accepted_tokens, 50, stats.drafted_tokens - 20);
    assert_int_equal(stats.steps, plain.steps - stats.accepted_tokens);
    assert_int_equal(stats.generated_tokens, plain.generated_tokens);

    assert_int_equal(run_varied((mr_engine_options){.threads = 2}, 0, &stats), GOLDEN_ANSWERS);

    const mr_kv_types bytes = {MR_KV_Q8_0, MR_KV_Q8_0};
    assert_int_equal(
        run_varied((mr_engine_options){.parallel = 2, .threads = 1, .kv_types = bytes}, 0, &stats),
        run_varied((mr_engine_options){.threads = 1, .kv_types = bytes}, 0, &stats));

    const mr_engine_options cramped = {
        .parallel = 4, .threads = 1, .batch_rows = 13, .context_tokens = 128, .kv_tokens = 160};
    for (int lookahead = 0; lookahead <= 2; lookahead += 2) {
        assert_int_equal(run_varied(cramped, lookahead, &stats), GOLDEN_ANSWERS);
        assert_true(stats.preemptions > 0 && stats.accepted_tokens > 0);
    }
}

static void a_prompts_logprobs_are_those_of_its_generation_though_it_is_cached(void **state) {
    (void)state;
    enum { N_PROMPT = 70, N_ADDED = 20 };
    mr_engine *engine = create((mr_engine_options){.parallel = 1, .threads = 1});
    mr_request request = random_request(&(test_rng){1}, N_PROMPT, N_ADDED);
    for (int letter = 'd'; letter <= 'w'; letter++) add_bias(&request, letter, 100);
    request.logprobs = true;
    request.top_logprobs = 3;
    mr_buf whole = {0};
    mr_buf_add_str(&whole, request.prompt);
    mr_completion generated = answer(engine, request);
    mr_buf_add_str(&whole, generated.text);

    request = prompt_request(whole.data, 0);
    request.prompt_logprobs = true;
    request.top_logprobs = 3;
    mr_completion scored = answer(engine, request);
    assert_int_equal(scored.n_prompt_logprobs, N_PROMPT + N_ADDED - 1);
    assert_int_equal(scored.completion_tokens, 0);
    assert_int_equal(scored.prompt_logprobs[0].n_top, 3);
    assert_int_equal(digest_logprobs(0, scored.prompt_logprobs + N_PROMPT - 1, N_ADDED),
                     digest_logprobs(0, generated.logprobs, generated.n_logprobs));
    mr_completion_free(&generated);
    mr_completion_free(&scored);
    mr_buf_free(&whole);
    mr_engine_destroy(engine);
}

static mr_completion sample(mr_engine *engine, int n_samples, float temperature) {
    mr_request request = random_request(&(test_rng){1}, 66, 6);
    request.ignore_eos = request.logprobs = true;
    request.n_samples = n_samples;
    request.sampling.temperature = temperature;
    return answer(engine, request);
}

static void samples_share_their_prompt_and_the_first_is_the_answer_of_one(void **state) {
    (void)state;
    enum { N_SAMPLES = 20 }; /* more than the scheduler holds at once */
    mr_engine *engine = create((mr_engine_options){.parallel = 3, .threads = 1});
    mr_buf streamed = {0};
    mr_engine_set_hooks(engine, (mr_engine_hooks){.on_text = collect_text, .context = &streamed});
    mr_completion many = sample(engine, N_SAMPLES, 50);
    assert_int_equal(mr_engine_get_stats(engine).prompt_tokens, 65 + N_SAMPLES);
    assert_int_equal(many.n_samples, N_SAMPLES);
    assert_int_equal(many.completion_tokens, 6 * N_SAMPLES);
    assert_true(mr_str_equal(many.text, mr_buf_str(&streamed)));
    mr_completion one = sample(engine, 1, 50), greedy = sample(engine, 2, 0);
    assert_null(one.samples);
    for (size_t i = 0; i < many.n_samples; i++)
        assert_int_equal(digest(&many.samples[i]) == digest(&one), i == 0);
    assert_int_equal(digest(&greedy.samples[0]), digest(&greedy.samples[1]));
    mr_engine_destroy(engine);
    mr_completion_free(&many);
    mr_completion_free(&one);
    mr_completion_free(&greedy);
    mr_buf_free(&streamed);
}

static void a_job_with_many_samples_is_cancelled_as_one_and_so_is_one_behind_it(void **state) {
    (void)state;
    mr_engine *engine = create((mr_engine_options){.parallel = 2, .threads = 1, .context_tokens = 100000});
    int tags[2];
    for (int i = 0; i < 2; i++) {
        mr_request request = prompt_request("hello", 99000);
        request.n_samples = MR_MAX_SAMPLES;
        assert_true(mr_engine_submit(engine, &request, &tags[i]));
    }
    mr_completion completion;
    void *tag = NULL;
    while (mr_engine_get_stats(engine).steps == 0) assert_false(mr_engine_poll(engine, 1, &tag, &completion));
    for (int i = 1; i >= 0; i--) {
        mr_engine_cancel(engine, &tags[i]);
        assert_true(mr_engine_poll(engine, MR_WAIT_FOREVER, &tag, &completion));
        assert_ptr_equal(tag, &tags[i]);
        assert_error(completion, MR_CANCELLED, "cancelled");
    }
    completion = answer(engine, prompt_request("hello", 3));
    assert_int_equal(completion.completion_tokens, 3);
    mr_completion_free(&completion);
    mr_engine_destroy(engine);
}

static mr_completion answer_in_json(mr_engine *engine, const char *schema, int max_tokens) {
    mr_request request = random_request(&(test_rng){1}, 5, max_tokens);
    request.json_schema = mr_str_copy(mr_str_of(schema));
    request.logprobs = true;
    request.top_logprobs = 1;
    for (const char *at = "dt"; *at; at++) add_bias(&request, *at, 100);
    for (const char *at = " \t\n\r"; *at; at++) add_bias(&request, *at, -100);
    add_bias(&request, SPACES, -100);
    return answer(engine, request);
}

static void a_schema_binds_the_text_but_not_its_logprobs_and_a_cut_says_so(void **state) {
    (void)state;
    mr_engine *engine = create((mr_engine_options){.threads = 1});
    mr_completion whole = answer_in_json(engine, SCHEMA, 100);
    assert_string_equal(whole.text.data, "{\"z\":\"dd\",\"a\":true}");
    assert_true(whole.logprobs[0].logprob < whole.logprobs[0].top[0].logprob);
    for (int spare = -1; spare <= 0; spare++) {
        mr_completion tight = answer_in_json(engine, SCHEMA, whole.completion_tokens + spare);
        assert_int_equal(tight.finish, spare ? MR_FINISH_LENGTH : MR_FINISH_STOP);
        mr_completion_free(&tight);
    }
    assert_error(answer_in_json(engine, "{\"not\":{}}", 9), MR_BAD_JOB, "response_format: ");
    mr_completion_free(&whole);
    mr_engine_destroy(engine);
}

static void what_the_model_cannot_do_is_refused_and_what_is_too_long_is_cut_on_request(void **state) {
    (void)state;
    mr_engine *engine = create((mr_engine_options){.threads = 1, .context_tokens = 40});
    mr_request request = prompt_request("hello", 1);
    add_bias(&request, N_TOKENS, 1);
    assert_error(answer(engine, request), MR_BAD_JOB, "logit_bias has the token 273");
    for (int truncate = 0; truncate <= 1; truncate++) {
        request = random_request(&(test_rng){1}, 100, MR_DEFAULT_MAX_TOKENS);
        request.choices = mr_alloc(request.n_choices = 1, sizeof(mr_str));
        request.choices[0] = mr_str_copy(MR_STR("ddd"));
        request.truncate = truncate;
        mr_completion completion = answer(engine, request);
        assert_int_equal(completion.prompt_tokens, truncate ? 37 : 100);
        assert_int_equal(completion.truncated_tokens, truncate ? 63 : 0);
        if (!truncate) assert_contains(completion.error.message, "100 tokens and choices need 3");
        mr_completion_free(&completion);
    }
    request = random_request(&(test_rng){1}, 100, 30);
    request.truncate = true;
    assert_error(answer(engine, request), MR_JOB_TOO_LONG, "truncate cannot cut enough");
    mr_engine_destroy(engine);

    engine = create((mr_engine_options){.threads = 1});
    request = prompt_request("hello", 200);
    request.logprobs = true;
    request.top_logprobs = MR_MAX_TOP_LOGPROBS;
    request.n_samples = MR_MAX_SAMPLES;
    assert_error(answer(engine, request), MR_JOB_TOO_LONG, "537600 log probabilities");
    mr_engine_destroy(engine);
}

static void weights_that_overflow_fail_every_kind_of_answer(void **state) {
    (void)state;
    write_toy_model("huge.gguf", (toy_flaws){.huge_tensor = "output_norm.weight"});
    mr_engine *engine = create((mr_engine_options){.model_path = "huge.gguf", .threads = 1});
    for (int number = 0; number < 9; number++)
        assert_error(answer(engine, varied_request(number)), MR_BAD_MODEL, "not finite");
    mr_engine_destroy(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scores_are_those_of_brute_force_for_one_row_a_beginning),
        cmocka_unit_test(every_kind_of_answer_is_the_same_however_it_is_computed),
        cmocka_unit_test(a_prompts_logprobs_are_those_of_its_generation_though_it_is_cached),
        cmocka_unit_test(samples_share_their_prompt_and_the_first_is_the_answer_of_one),
        cmocka_unit_test(a_job_with_many_samples_is_cancelled_as_one_and_so_is_one_behind_it),
        cmocka_unit_test(a_schema_binds_the_text_but_not_its_logprobs_and_a_cut_says_so),
        cmocka_unit_test(what_the_model_cannot_do_is_refused_and_what_is_too_long_is_cut_on_request),
        cmocka_unit_test(weights_that_overflow_fail_every_kind_of_answer),
    };
    return cmocka_run_group_tests(tests, enter_scratch_with_model, leave_scratch);
}
