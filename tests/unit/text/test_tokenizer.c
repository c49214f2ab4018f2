#include "engine/text/unicode.h"
#include "tests/unit/text/toy_vocab.h"

static const char *const pre_tokenizers[] = {"gpt-2", "smollm", "llama-bpe", "qwen2", "tekken"};
static toy_vocab toy;

static mr_tokenizer *create(void) {
    mr_error err;
    mr_tokenizer *tokenizer = mr_tokenizer_create(&toy.spec, &err);
    if (!tokenizer) fail_msg("%s", err.message);
    return tokenizer;
}

static mr_tokens encode_marked(mr_marked text, unsigned flags) {
    mr_error err;
    mr_tokens tokens = {0};
    mr_tokenizer *tokenizer = create();
    assert_true(mr_tokenizer_encode(tokenizer, text, flags, &tokens, &err));
    mr_tokenizer_destroy(tokenizer);
    return tokens;
}

static mr_tokens encode(const char *text, unsigned flags) {
    return encode_marked(mr_unmarked(mr_str_of(text)), flags);
}

/* Leaves the vocabulary whole again. */
static void assert_refused(const char *cause) {
    mr_error err;
    assert_null(mr_tokenizer_create(&toy.spec, &err));
    assert_int_equal(err.status, MR_BAD_INPUT);
    assert_contains(err.message, cause);
    toy_init(&toy, "gpt-2");
}

static void assert_round_trip(const mr_tokenizer *tokenizer, mr_str text) {
    mr_error err;
    mr_tokens tokens = {0};
    mr_buf spelled = {0};
    assert_true(mr_tokenizer_encode(tokenizer, mr_unmarked(text), MR_ENCODE_CONTROLS, &tokens, &err));
    for (size_t i = 0; i < tokens.count; i++) {
        mr_buf_add_str(&spelled, mr_vocab_bytes(mr_tokenizer_vocab(tokenizer), tokens.ids[i]));
    }
    assert_true(mr_str_equal(mr_buf_str(&spelled), text));
    mr_buf_free(&spelled);
    free(tokens.ids);
}

static int reset(void **state) {
    (void)state;
    toy_init(&toy, "gpt-2");
    return 0;
}

static void merges_go_by_rank_and_then_from_the_left(void **state) {
    (void)state;
    assert_ids(encode("aab", 0), 'a', AB);
    assert_ids(encode("aaa", 0), AA, 'a');
    assert_ids(encode("abcab a", 0), ABC, AB, SPACE_A);
}

static void only_llama_takes_a_whole_word_without_merges(void **state) {
    (void)state;
    assert_ids(encode("xyz", 0), 'x', 'y', 'z');
    toy_init(&toy, "llama3");
    assert_ids(encode("xyz", 0), WHOLE);
}

static void only_qwen_normalizes(void **state) {
    (void)state;
    assert_ids(encode("e\u0301", 0), 'e', 0xCC, 0x81);
    toy_init(&toy, "qwen2");
    assert_ids(encode("e\u0301", 0), 0xC3, 0xA9);
}

static void a_byte_with_no_token_is_left_out(void **state) {
    (void)state;
    toy.types['x'] = MR_TOKEN_UNUSED;
    assert_ids(encode("axb", 0), AB);
}

static void special_tokens_are_cut_out_longest_first(void **state) {
    (void)state;
    assert_ids(encode("<<|user|>\n<|user|>a<think>", MR_ENCODE_CONTROLS), '<', USER_LINE, USER, 'a', THINK);
    assert_ids(encode("<end><think>", 0), '<', 'e', 'n', 'd', '>', THINK);
}

static void a_special_token_may_take_in_the_white_space_beside_it(void **state) {
    (void)state;
    toy.spec.strip_left = (mr_token_list){(int32_t[]){THINK}, 1};
    toy.spec.strip_right = (mr_token_list){(int32_t[]){IM_END}, 1};
    assert_ids(encode("a \u00A0<think> <|im_end|>\n\u3000b", MR_ENCODE_CONTROLS), 'a', THINK, ' ', IM_END,
               'b');
    assert_ids(encode("<|im_end|>  <think>", MR_ENCODE_CONTROLS), IM_END, THINK);
}

static void one_marked_byte_makes_a_control_token_text(void **state) {
    (void)state;
    for (size_t at = 0; at < 5; at++) {
        uint8_t marks[5] = {0};
        marks[at] = 1;
        assert_ids(encode_marked((mr_marked){"<end>", marks, 5}, MR_ENCODE_CONTROLS), '<', 'e', 'n', 'd',
                   '>');
    }
    assert_ids(encode_marked((mr_marked){"<|user|>\n", (uint8_t[9]){[8] = 1}, 9}, MR_ENCODE_CONTROLS), USER,
               '\n');
    assert_ids(encode_marked((mr_marked){"abc", (uint8_t[]){0, 1, 0}, 3}, MR_ENCODE_CONTROLS), ABC);
}

static void neither_a_merge_nor_a_whole_word_makes_a_control_token(void **state) {
    (void)state;
    toy_init(&toy, "llama-bpe");
    toy.types[ABC] = toy.types[WHOLE] = MR_TOKEN_CONTROL;
    assert_ids(encode("abc", 0), 'a', BC);
    assert_ids(encode("xyz", 0), 'x', 'y', 'z');
}

static void bos_is_added_once_where_the_model_wants_it(void **state) {
    (void)state;
    unsigned all = MR_ENCODE_CONTROLS | MR_ENCODE_BOS | MR_ENCODE_EOS;
    assert_ids(encode("a", all), 'a');
    toy_init(&toy, "llama-bpe");
    assert_ids(encode("", all), BOS);
    assert_ids(encode("<bos>a", all), BOS, 'a');
    assert_ids(encode("a<bos>", all), BOS, 'a', BOS);
    toy.spec.has_add_bos = toy.spec.add_eos = true;
    assert_ids(encode("a", all), 'a', EOS);
}

static void only_control_tokens_end_generation(void **state) {
    (void)state;
    toy.spec.roles[MR_ROLE_EOT] = USER;
    mr_tokenizer *tokenizer = create();
    for (int32_t id = 0; id < N_TOKENS; id++) {
        assert_int_equal(mr_tokenizer_ends_generation(tokenizer, id),
                         id == EOS || id == IM_END || id == USER);
    }
    mr_tokenizer_destroy(tokenizer);
}

static void an_ordinary_token_that_ends_answers_stays_in_texts(void **state) {
    (void)state;
    toy.spec.roles[MR_ROLE_EOT] = '\n';
    toy.spec.roles[MR_ROLE_BOS] = AB;
    assert_ids(encode("ab\n", 0), AB, '\n');
    mr_tokenizer *tokenizer = create();
    assert_true(mr_tokenizer_ends_generation(tokenizer, '\n'));
    mr_tokenizer_destroy(tokenizer);
}

static void markers_are_control_tokens_whatever_the_file_calls_them(void **state) {
    (void)state;
    toy.types[IM_END] = MR_TOKEN_NORMAL;
    toy.types[FAKE_STOP] = MR_TOKEN_ADDED;
    toy.tokens[BOS] = MR_STR("<s>");
    assert_ids(encode("<|im_end|></s>", MR_ENCODE_CONTROLS), IM_END, FAKE_STOP);
    assert_ids(encode("</s>", 0), '<', '/', 's', '>');
}

static void other_tokenizers_are_refused_by_name(void **state) {
    (void)state;
    toy.spec.pre = MR_STR("falcon");
    assert_refused("\"falcon\" is not supported");
    toy.spec.pre = (mr_str){0};
    assert_refused("does not name its pre-tokenizer");
    toy.spec.model = MR_STR("t5");
    assert_refused("\"t5\" is not supported");
    toy.spec.model = MR_STR("llama");
    toy.spec.prepend_scheme = MR_STR("last");
    assert_refused("\"last\" is not supported");
    toy.spec.model = (mr_str){0};
    assert_refused("has no tokenizer");
}

static void corrupt_vocabularies_are_refused(void **state) {
    (void)state;
    static char long_token[MR_MAX_TOKEN_BYTES + 1];
    toy.spec.n_types--;
    assert_refused("token types");
    toy.spec.n_types = toy.spec.n_tokens = 0;
    assert_refused("0 tokens");
    toy.spec.roles[MR_ROLE_EOS] = N_TOKENS;
    assert_refused("EOS token is");
    toy.spec.roles[MR_ROLE_BOS] = -2;
    assert_refused("BOS token is");
    toy.spec.roles[MR_ROLE_BOS] = 0xC3;
    assert_refused("part of a character");
    toy.spec.roles[MR_ROLE_BOS] = MR_NO_TOKEN;
    toy.spec.has_add_bos = toy.spec.add_bos = true;
    assert_refused("does not say which");
    toy.spec.strip_right = (mr_token_list){(int32_t[]){N_TOKENS}, 1};
    assert_refused("strips white space");
    toy.types[3] = 7;
    assert_refused("unknown type 7");
    toy.tokens[IM_END] = MR_STR("\xFF");
    assert_refused("UTF-8");
    toy.tokens[WHOLE] = (mr_str){long_token, sizeof long_token};
    assert_refused("longer than the limit");
    const char *const merges[] = {"", "ab", "a q", "a b c", " a", "a \xC4"};
    for (size_t i = 0; i < MR_COUNT(merges); i++) {
        toy.merges[2] = mr_str_of(merges[i]);
        assert_refused("merge 2");
    }
}

static void text_that_is_not_utf8_or_too_long_is_refused(void **state) {
    (void)state;
    mr_error err;
    mr_tokens tokens = {0};
    mr_tokenizer *tokenizer = create();
    assert_false(mr_tokenizer_encode(tokenizer, mr_unmarked(MR_STR("caf\xE9")), 0, &tokens, &err));
    assert_contains(err.message, "at byte 3");
    char *large = mr_alloc(MR_MAX_TEXT_BYTES + 1, 1);
    assert_false(
        mr_tokenizer_encode(tokenizer, (mr_marked){large, NULL, MR_MAX_TEXT_BYTES + 1}, 0, &tokens, &err));
    assert_int_equal(err.status, MR_JOB_TOO_LONG);
    free(large);
    mr_tokenizer_destroy(tokenizer);
}

static void tokens_spell_their_text(void **state) {
    (void)state;
    static const char *const parts[] = {"a",   "b",      "c",       " ",        "  ",   "\n", "\r", "'s",
                                        "'",   "7",      "é",       "世",       "🙂", "<|", "|>", "\t",
                                        "xyz", "\u00A0", "<think>", "<|user|>", "\x01", "٣"};
    test_rng rng = {1};
    for (size_t pre = 0; pre < MR_COUNT(pre_tokenizers); pre++) {
        toy_init(&toy, pre_tokenizers[pre]);
        mr_tokenizer *tokenizer = create();
        for (int round = 0; round < TEST_TRIALS(1000); round++) {
            mr_buf text = {0};
            for (int n = test_int(&rng, 0, 30); n > 0; n--) {
                mr_buf_add_text(&text, parts[test_next(&rng) % MR_COUNT(parts)]);
                if (test_int(&rng, 0, 40) == 0) mr_buf_add_byte(&text, 0);
            }
            assert_round_trip(tokenizer, mr_buf_str(&text));
            mr_buf_free(&text);
        }
        mr_tokenizer_destroy(tokenizer);
    }
}

/* In quadratic time, these would outlast the test's timeout. */
static void a_megabyte_of_one_kind_is_tokenized(void **state) {
    (void)state;
    static const char *const units[] = {"a", " ", "\n ", "1", "<|user|"};
    for (size_t i = 0; i < MR_COUNT(pre_tokenizers) * MR_COUNT(units); i++) {
        toy_init(&toy, pre_tokenizers[i / MR_COUNT(units)]);
        mr_tokenizer *tokenizer = create();
        mr_buf text = {0};
        while (text.size < TEST_TRIALS(1000000)) mr_buf_add_text(&text, units[i % MR_COUNT(units)]);
        mr_buf_add_text(&text, "!");
        assert_round_trip(tokenizer, mr_buf_str(&text));
        mr_buf_free(&text);
        mr_tokenizer_destroy(tokenizer);
    }
}

static void a_long_word_of_mixed_case_is_split_in_one_pass(void **state) {
    (void)state;
    static const char *const units[] = {"A", "世A", "A\u0301", "\u0301"};
    toy_init(&toy, "tekken");
    mr_tokenizer *tokenizer = create();
    for (size_t i = 0; i < MR_COUNT(units); i++) {
        mr_buf text = {0};
        while (text.size < TEST_TRIALS(400000)) mr_buf_add_text(&text, units[i]);
        assert_round_trip(tokenizer, mr_buf_str(&text));
        mr_buf_free(&text);
    }
    mr_tokenizer_destroy(tokenizer);
}

static void a_megabyte_of_marks_is_put_in_order(void **state) {
    (void)state;
    enum { PAIRS = 250000 };
    mr_buf text = {0}, expected = {0}, normal = {0};
    for (int i = 0; i < PAIRS; i++) mr_buf_add_text(&text, "\u0301\u0316");
    for (int i = 0; i < 2 * PAIRS; i++) mr_buf_add_text(&expected, i < PAIRS ? "\u0316" : "\u0301");
    mr_unicode_nfc(&normal, mr_buf_str(&text));
    assert_true(mr_str_equal(mr_buf_str(&normal), mr_buf_str(&expected)));
    mr_buf_free(&text);
    mr_buf_free(&expected);
    mr_buf_free(&normal);
}

static uint64_t hash_and_reset(void) {
    mr_tokenizer *tokenizer = create();
    uint64_t hash = mr_tokenizer_hash(tokenizer);
    mr_tokenizer_destroy(tokenizer);
    toy_init(&toy, "gpt-2");
    return hash;
}

static void the_hash_follows_all_that_decides_ids(void **state) {
    (void)state;
    uint64_t plain = hash_and_reset();
    assert_true(hash_and_reset() == plain);
    toy.spec.pre = MR_STR("smollm");
    assert_true(hash_and_reset() != plain);
    toy.spec.n_merges--;
    assert_true(hash_and_reset() != plain);
    toy.types[THINK] = MR_TOKEN_CONTROL;
    assert_true(hash_and_reset() != plain);
    toy.tokens[WHOLE] = MR_STR("xyy");
    assert_true(hash_and_reset() != plain);
    toy.spec.roles[MR_ROLE_EOT] = USER;
    assert_true(hash_and_reset() != plain);
    toy.spec.strip_left = (mr_token_list){(int32_t[]){THINK}, 1};
    assert_true(hash_and_reset() != plain);
    toy.spec.add_eos = true;
    assert_true(hash_and_reset() != plain);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(merges_go_by_rank_and_then_from_the_left, reset),
        cmocka_unit_test_setup(only_llama_takes_a_whole_word_without_merges, reset),
        cmocka_unit_test_setup(only_qwen_normalizes, reset),
        cmocka_unit_test_setup(a_byte_with_no_token_is_left_out, reset),
        cmocka_unit_test_setup(special_tokens_are_cut_out_longest_first, reset),
        cmocka_unit_test_setup(a_special_token_may_take_in_the_white_space_beside_it, reset),
        cmocka_unit_test_setup(one_marked_byte_makes_a_control_token_text, reset),
        cmocka_unit_test_setup(neither_a_merge_nor_a_whole_word_makes_a_control_token, reset),
        cmocka_unit_test_setup(bos_is_added_once_where_the_model_wants_it, reset),
        cmocka_unit_test_setup(only_control_tokens_end_generation, reset),
        cmocka_unit_test_setup(an_ordinary_token_that_ends_answers_stays_in_texts, reset),
        cmocka_unit_test_setup(markers_are_control_tokens_whatever_the_file_calls_them, reset),
        cmocka_unit_test_setup(other_tokenizers_are_refused_by_name, reset),
        cmocka_unit_test_setup(corrupt_vocabularies_are_refused, reset),
        cmocka_unit_test_setup(text_that_is_not_utf8_or_too_long_is_refused, reset),
        cmocka_unit_test_setup(tokens_spell_their_text, reset),
        cmocka_unit_test_setup(a_megabyte_of_one_kind_is_tokenized, reset),
        cmocka_unit_test_setup(a_long_word_of_mixed_case_is_split_in_one_pass, reset),
        cmocka_unit_test_setup(a_megabyte_of_marks_is_put_in_order, reset),
        cmocka_unit_test_setup(the_hash_follows_all_that_decides_ids, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
