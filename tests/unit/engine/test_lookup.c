#include "base/alloc.h"
#include "engine/lookup.h"
#include "tests/test.h"

enum { N_PROMPT = 200, N_ANSWER = 200, MAX_ROWS = 64 };

typedef struct {
    int n_steps, n_drafted;
} cost;

/* Of generating the rest of `text` after its prompt, in the steps from `from` on. */
static cost generate(const int32_t *text, int n_sequences, int from) {
    const mr_draft_terms terms = mr_draft_terms_for(n_sequences, MAX_ROWS);
    int32_t tokens[N_PROMPT + N_ANSWER];
    memcpy(tokens, text, N_PROMPT * sizeof *text);
    mr_lookup lookup = mr_lookup_begin();
    cost total = {0};
    for (int count = N_PROMPT; count < N_PROMPT + N_ANSWER;) {
        int n_drafted = mr_lookup_draft(&lookup, tokens, count, N_PROMPT + N_ANSWER - count - 1, terms);
        assert_in_range((n_drafted + 1) * n_sequences, 1, MAX_ROWS);
        total.n_steps += count >= N_PROMPT + from;
        total.n_drafted += count >= N_PROMPT + from ? n_drafted : 0;
        for (bool is_right = true; is_right;) {
            is_right = n_drafted-- > 0 && tokens[count] == text[count];
            tokens[count] = text[count];
            mr_lookup_follow(&lookup, tokens, ++count, terms);
        }
    }
    return total;
}

/* The answer is random among `n_words` until `copy_from`, and then the prompt again. */
static const int32_t *make_text(int n_words, int copy_from) {
    static int32_t text[N_PROMPT + N_ANSWER];
    test_rng rng = {1};
    for (int i = 0; i < N_PROMPT + N_ANSWER; i++)
        text[i] = i < N_PROMPT + copy_from ? test_int(&rng, 1, n_words) : text[i - N_PROMPT];
    return text;
}

static void a_copy_takes_a_fraction_of_the_steps(void **state) {
    (void)state;
    cost copy = generate(make_text(50, 0), 1, 0);
    assert_in_range(copy.n_steps, 1, N_ANSWER / 8);
    assert_in_range(copy.n_steps + copy.n_drafted, N_ANSWER, N_ANSWER + 20);
}

static void drafts_stop_where_they_miss_and_start_again_where_they_hit(void **state) {
    (void)state;
    assert_in_range(generate(make_text(12, N_ANSWER), 1, 100).n_drafted, 0, 25);
    assert_in_range(generate(make_text(12, 100), 1, 100).n_steps, 1, 30);
}

static void a_full_batch_gets_no_drafts(void **state) {
    (void)state;
    assert_int_equal(generate(make_text(50, 0), MAX_ROWS / 2 + 1, 0).n_drafted, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_takes_a_fraction_of_the_steps),
        cmocka_unit_test(drafts_stop_where_they_miss_and_start_again_where_they_hit),
        cmocka_unit_test(a_full_batch_gets_no_drafts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
