#include <math.h>

#include "base/alloc.h"
#include "engine/sampler.h"
#include "tests/test.h"

enum { VOCAB = 64 };

static int32_t pick(const float *logits, mr_draw draw) {
    mr_sampler *sampler = mr_sampler_create(&mr_kernels_scalar, VOCAB);
    const int32_t token = mr_sampler_pick(sampler, logits, &draw);
    assert_in_range(token, 0, VOCAB - 1);
    mr_sampler_destroy(sampler);
    return token;
}

/* The textbook way: sort, then filter. */
static void expected_shares(const float *logits, mr_sampling settings, double *shares) {
    int order[VOCAB];
    for (int i = 0; i < VOCAB; i++) {
        int rank = 0;
        for (int j = 0; j < VOCAB; j++) rank += logits[j] > logits[i] || (logits[j] == logits[i] && j < i);
        order[rank] = i;
    }
    int kept = settings.top_k ? MR_MIN(settings.top_k, VOCAB) : VOCAB;
    double weights[VOCAB], total = 0, sum = 0;
    for (int i = 0; i < kept; i++)
        total += weights[i] = exp(((double)logits[order[i]] - logits[order[0]]) / settings.temperature);
    int count = 0;
    for (; count < kept && (count == 0 || sum < settings.top_p * total) && weights[count] >= settings.min_p;
         count++)
        sum += weights[count];
    for (int i = 0; i < VOCAB; i++) shares[order[i]] = i < count ? weights[i] / sum : 0;
}

static void draws_follow_the_filtered_distribution(void **state) {
    (void)state;
    enum { DRAWS = 1500 };
    test_rng rng = {1};
    for (int trial = 0; trial < 24; trial++) {
        float logits[VOCAB];
        for (int i = 0; i < VOCAB; i++)
            logits[i] = trial % 3 ? test_float(&rng) * 4 : (float)test_int(&rng, 0, 3);
        mr_sampling settings = {.temperature = 1 + test_float(&rng) / 2,
                                .top_k = trial & 1 ? test_int(&rng, 1, 20) : 0,
                                .top_p = trial & 2 ? fabsf(test_float(&rng)) : 1,
                                .min_p = trial & 4 ? fabsf(test_float(&rng)) / 2 : 0,
                                .repetition_penalty = 1};
        double shares[VOCAB];
        expected_shares(logits, settings, shares);
        int counts[VOCAB] = {0};
        for (int i = 0; i < DRAWS; i++)
            counts[pick(logits, (mr_draw){settings, test_next(&rng), .n_tokens = 0})]++;
        for (int i = 0; i < VOCAB; i++) {
            double mean = shares[i] * DRAWS;
            assert_true(fabs(counts[i] - mean) <= (mean > 0 ? 4 * sqrt(mean) + 2 : 0));
        }
    }
}

static void greedy_takes_the_lowest_of_equal_ids_and_so_do_the_strictest_filters(void **state) {
    (void)state;
    float logits[VOCAB] = {[3] = NAN, [40] = 2, [50] = 2};
    const mr_sampling settings[] = {{.top_p = 1},
                                    {.temperature = 1e-30F, .top_p = 1},
                                    {.temperature = 9, .top_k = 1, .top_p = 1},
                                    {.temperature = 9}};
    for (size_t i = 0; i < MR_COUNT(settings); i++) {
        for (uint64_t seed = 0; seed < 20; seed++)
            assert_int_equal(pick(logits, (mr_draw){settings[i], seed, .n_tokens = 0}), 40);
    }
}

static void penalties_count_the_right_tokens(void **state) {
    (void)state;
    const float logits[VOCAB] = {[1] = 4, [2] = 5, [3] = 4.5F, [4] = 3};
    const int32_t tokens[] = {1, 1, 2, 2, 3}; /* the prompt is the first two */
    static const struct {
        mr_sampling settings;
        int32_t token;
    } cases[] = {
        {{.repetition_penalty = 1}, 2},
        {{.repetition_penalty = 1, .presence_penalty = 0.9F}, 2},
        {{.repetition_penalty = 1, .presence_penalty = 1.1F}, 1},
        {{.repetition_penalty = 1, .frequency_penalty = 0.4F}, 2},
        {{.repetition_penalty = 1, .frequency_penalty = 0.7F, .presence_penalty = -0.3F}, 3},
        {{.repetition_penalty = 1.5F}, 2},
        {{.repetition_penalty = 2}, 4},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++)
        assert_int_equal(pick(logits, (mr_draw){cases[i].settings, 0, tokens, 2, .n_tokens = 5}),
                         cases[i].token);
}

static void a_bias_is_added_before_the_penalties(void **state) {
    (void)state;
    const float logits[VOCAB] = {[1] = 1, [2] = 5, [3] = 3};
    mr_draw draw = {{.repetition_penalty = 1},
                    .tokens = (int32_t[]){1},
                    .n_prompt = 1,
                    .n_tokens = 1,
                    .biases = (mr_bias[]){{2, -100}, {1, 4}},
                    .n_biases = 2};
    assert_int_equal(pick(logits, draw), 1);
    draw.settings.repetition_penalty = 2; /* (1 + 4) / 2 is below 3, and 1 / 2 + 4 would be above */
    assert_int_equal(pick(logits, draw), 3);
}

static void the_top_tokens_are_those_of_a_stable_sort_with_their_logprobs(void **state) {
    (void)state;
    mr_sampler *sampler = mr_sampler_create(&mr_kernels_scalar, VOCAB);
    test_rng rng = {2};
    for (int n_possible = 1; n_possible < VOCAB; n_possible++) {
        float logits[VOCAB] = {[VOCAB - 1] = NAN};
        double total = 0;
        for (int i = 0; i < VOCAB - 1; i++) {
            logits[i] = i < n_possible ? (float)test_int(&rng, -9, 9) / 2 : -INFINITY;
            total += exp((double)logits[i]);
        }
        mr_softmax softmax;
        assert_true(mr_sampler_softmax(sampler, logits, &softmax));
        int32_t top[MR_MAX_TOP_LOGPROBS];
        const int wanted = test_int(&rng, 0, MR_MAX_TOP_LOGPROBS),
                  count = mr_softmax_top(&softmax, wanted, top);
        assert_int_equal(count, MR_MIN(wanted, n_possible));
        for (int i = 0; i < count; i++) {
            int rank = 0;
            for (int j = 0; j < VOCAB; j++)
                rank += logits[j] > logits[top[i]] || (logits[j] == logits[top[i]] && j < top[i]);
            assert_int_equal(rank, i);
            assert_true(fabs(mr_softmax_logprob(&softmax, top[i]) - (logits[top[i]] - log(total))) < 2e-6);
        }
    }
    mr_sampler_destroy(sampler);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_the_filtered_distribution),
        cmocka_unit_test(greedy_takes_the_lowest_of_equal_ids_and_so_do_the_strictest_filters),
        cmocka_unit_test(penalties_count_the_right_tokens),
        cmocka_unit_test(a_bias_is_added_before_the_penalties),
        cmocka_unit_test(the_top_tokens_are_those_of_a_stable_sort_with_their_logprobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
