#include "base/alloc.h"
#include "engine/transcript.h"
#include "tests/test.h"

/* Each token is written as one character here. */
static const char letters[] = "()nNabzX";
static const char *const spellings[] = {"<think>", "</think>", "Ċ", "ĊĊ", "a", "Ċb", "Ġz", "Ã"};
enum { N_TOKENS = MR_COUNT(spellings) };

static int32_t tag_type;

static mr_tokenizer *create(void) {
    mr_str tokens[N_TOKENS];
    int32_t types[N_TOKENS];
    for (size_t i = 0; i < N_TOKENS; i++) {
        tokens[i] = mr_str_of(spellings[i]);
        types[i] = i < 2 ? tag_type : MR_TOKEN_NORMAL;
    }
    const mr_tokenizer_spec spec = {.model = MR_STR("gpt2"),
                                    .pre = MR_STR("qwen2"),
                                    .tokens = tokens,
                                    .n_tokens = N_TOKENS,
                                    .types = types,
                                    .n_types = N_TOKENS,
                                    .roles = {MR_NO_TOKEN, MR_NO_TOKEN, MR_NO_TOKEN, MR_NO_TOKEN}};
    mr_error err;
    return mr_tokenizer_create(&spec, &err);
}

static int32_t id_of(char letter) {
    return (int32_t)(strchr(letters, letter) - letters);
}

/* The stop string is " z". A NULL `thought` is an absent one. */
static void assert_parts(const char *prompt, const char *output, const char *thought, const char *answer) {
    mr_tokenizer *tokenizer = create();
    const mr_vocab *vocab = mr_tokenizer_vocab(tokenizer);
    mr_tokens ids = {0};
    for (; *prompt; prompt++) mr_tokens_add(&ids, id_of(*prompt));
    const mr_str stop = MR_STR(" z");
    mr_transcript reply = {.stops = &stop, .n_stops = 1};
    mr_transcript_begin_reply(&reply, tokenizer, &ids);
    for (; *output && !reply.ended; output++) {
        int32_t id = id_of(*output);
        mr_transcript_add_token(
            &reply, id, vocab->types[id] == MR_TOKEN_CONTROL ? MR_STR("") : mr_vocab_bytes(vocab, id));
    }
    mr_transcript_end(&reply);
    mr_str found = mr_reasoning_thought(&reply.reasoning);
    assert_string_equal(found.data ? found.data : "absent", thought ? thought : "absent");
    assert_string_equal(mr_buf_str(&reply.text).data, answer);
    mr_str_free(&found);
    mr_transcript_free(&reply);
    free(ids.ids);
    mr_tokenizer_destroy(tokenizer);
}

static int reset(void **state) {
    (void)state;
    tag_type = MR_TOKEN_ADDED;
    return 0;
}

static void a_thought_is_parted_from_the_answer(void **state) {
    (void)state;
    assert_parts("an", "(naNan)Nban", "a\n\na", "ba\n");
    assert_parts("an", "n(N)Na", "", "a");
    tag_type = MR_TOKEN_CONTROL;
    assert_parts("an", "(b)b", "b", "b");
}

static void the_template_may_open_the_thought(void **state) {
    (void)state;
    assert_parts("a(n", "an)Na", "a", "a");
    assert_parts("a(", "n(na)a", "a", "a");
}

static void the_template_may_close_it_too(void **state) {
    (void)state;
    assert_parts("a(N)N", "a", NULL, "a");
    assert_parts("a(N)N", "(a)", NULL, "<think>a</think>");
}

static void a_thought_that_is_cut_off_leaves_no_answer(void **state) {
    (void)state;
    assert_parts("an", "(naX", "a\uFFFD", "");
    assert_parts("a(n", "aa", "aa", "");
    assert_parts("an", "(", "", "");
}

static void tags_elsewhere_are_text(void **state) {
    (void)state;
    assert_parts("an", "a(a)a", NULL, "a<think>a</think>a");
    assert_parts("(an", "a)", NULL, "a</think>");
    assert_parts("an", "(a(a)a)(", "a<think>a", "a</think><think>");
    assert_parts("an", ")a", NULL, "</think>a");
}

static void stop_strings_end_only_the_answer(void **state) {
    (void)state;
    assert_parts("an", "(aza)aza", "a za", "a");
}

static void a_model_without_the_tags_has_only_an_answer(void **state) {
    (void)state;
    tag_type = MR_TOKEN_NORMAL;
    assert_parts("a(n", "n(a)a", NULL, "\n<think>a</think>a");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_thought_is_parted_from_the_answer, reset),
        cmocka_unit_test_setup(the_template_may_open_the_thought, reset),
        cmocka_unit_test_setup(the_template_may_close_it_too, reset),
        cmocka_unit_test_setup(a_thought_that_is_cut_off_leaves_no_answer, reset),
        cmocka_unit_test_setup(tags_elsewhere_are_text, reset),
        cmocka_unit_test_setup(stop_strings_end_only_the_answer, reset),
        cmocka_unit_test_setup(a_model_without_the_tags_has_only_an_answer, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
