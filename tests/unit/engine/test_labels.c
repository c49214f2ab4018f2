/* How labels become tokens. test_answers.c checks their scores. */
#include "base/alloc.h"
#include "engine/labels.h"
#include "tests/test.h"

enum { SPACE, LINE_END, A, SPACE_A };

/* A SentencePiece vocabulary, which puts a space before a text. */
static mr_tokenizer *create_tokenizer(void) {
    const mr_str tokens[] = {MR_STR("▁"), MR_STR("\n"), MR_STR("a"), MR_STR("▁a")};
    const mr_tokenizer_spec spec = {.model = MR_STR("llama"),
                                    .tokens = tokens,
                                    .n_tokens = MR_COUNT(tokens),
                                    .scores = (float[MR_COUNT(tokens)]){0},
                                    .n_scores = MR_COUNT(tokens),
                                    .roles = {MR_NO_TOKEN, MR_NO_TOKEN, MR_NO_TOKEN, MR_NO_TOKEN},
                                    .has_add_bos = true,
                                    .add_space_prefix = true,
                                    .unknown = MR_NO_TOKEN};
    mr_error err;
    mr_tokenizer *tokenizer = mr_tokenizer_create(&spec, &err);
    if (!tokenizer) fail_msg("%s", err.message);
    return tokenizer;
}

static void a_label_gets_a_space_before_it_only_where_a_text_begins(void **state) {
    (void)state;
    const struct {
        mr_str label;
        bool begins_text;
        int32_t first;
    } cases[] = {{MR_STR("aa"), true, SPACE_A}, {MR_STR("aa"), false, A}, {MR_STR(" aa"), false, SPACE_A}};
    mr_tokenizer *tokenizer = create_tokenizer();
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_error err;
        mr_labels *labels = mr_labels_create(tokenizer, &cases[i].label, 1, cases[i].begins_text, &err);
        assert_int_equal(mr_labels_longest(labels), 2);
        int32_t first = MR_NO_TOKEN;
        assert_int_equal(mr_labels_path(labels, &first).n_tokens, 1);
        assert_int_equal(first, cases[i].first);
        mr_labels_destroy(labels);
    }
    mr_tokenizer_destroy(tokenizer);
}

static void labels_that_the_model_cannot_tell_apart_are_refused(void **state) {
    (void)state;
    mr_tokenizer *tokenizer = create_tokenizer();
    const mr_str choices[] = {MR_STR("a a"), MR_STR("a"), MR_STR("a▁a")};
    mr_error err;
    assert_null(mr_labels_create(tokenizer, choices, MR_COUNT(choices), false, &err));
    assert_contains(err.message, "choices[0] and choices[2] are the same tokens");
    mr_tokenizer_destroy(tokenizer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_gets_a_space_before_it_only_where_a_text_begins),
        cmocka_unit_test(labels_that_the_model_cannot_tell_apart_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
