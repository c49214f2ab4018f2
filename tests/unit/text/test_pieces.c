/* SentencePiece and WordPiece. tests/e2e/test_tokenize.py checks both against Hugging Face's tokenizers. */
#include "engine/transcript.h"
#include "tests/unit/text/toy_vocab.h"

typedef struct {
    const char *text;
    int32_t type;
    float score;
} piece;

enum { MAX_PIECES = 16, NORMAL = MR_TOKEN_NORMAL, ALL = MR_ENCODE_CONTROLS | MR_ENCODE_BOS | MR_ENCODE_EOS };

static mr_str texts[MAX_PIECES];
static int32_t types[MAX_PIECES];
static float scores[MAX_PIECES];
static mr_tokenizer_spec spec;

static void use(const char *model, const piece *pieces, size_t count) {
    for (size_t i = 0; i < count; i++) {
        texts[i] = mr_str_of(pieces[i].text);
        types[i] = pieces[i].type;
        scores[i] = pieces[i].score;
    }
    spec = (mr_tokenizer_spec){
        .model = mr_str_of(model),
        .tokens = texts,
        .n_tokens = count,
        .types = types,
        .n_types = count,
        .scores = scores,
        .n_scores = count,
        .roles = {MR_NO_TOKEN, MR_NO_TOKEN, MR_NO_TOKEN, MR_NO_TOKEN},
        .add_space_prefix = true,
        .unknown = MR_NO_TOKEN,
        .lowercase = true,
        .strip_accents = true,
    };
}

static mr_tokenizer *create(void) {
    mr_error err;
    mr_tokenizer *tokenizer = mr_tokenizer_create(&spec, &err);
    if (!tokenizer) fail_msg("%s", err.message);
    return tokenizer;
}

static mr_tokens encode(const char *text, unsigned flags) {
    mr_error err;
    mr_tokens tokens = {0};
    mr_tokenizer *tokenizer = create();
    assert_true(mr_tokenizer_encode(tokenizer, mr_unmarked(mr_str_of(text)), flags, &tokens, &err));
    mr_tokenizer_destroy(tokenizer);
    return tokens;
}

/* In quadratic time, this would outlast the test's timeout. */
static size_t count_in_a_megabyte_of(const char *unit) {
    mr_buf text = {0};
    while (text.size < 1000000) mr_buf_add_text(&text, unit);
    mr_tokens tokens = encode(text.data, 0);
    free(tokens.ids);
    mr_buf_free(&text);
    return tokens.count;
}

static void assert_refused(const char *cause) {
    mr_error err;
    assert_null(mr_tokenizer_create(&spec, &err));
    assert_contains(err.message, cause);
}

/* ---- SentencePiece ---- */

enum { S_BOS, S_EOS, S_C3, S_A9, S_SPACE, S_A, S_B, S_WORLD, S_AA, S_AB, S_SPACE_B, S_SPACES, S_TURN };

static int use_sentencepiece(void **state) {
    (void)state;
    static const piece pieces[] = {
        {"<s>", MR_TOKEN_CONTROL, 0},
        {"</s>", MR_TOKEN_CONTROL, 0},
        {"<0xC3>", MR_TOKEN_BYTE, 0},
        {"<0xA9>", MR_TOKEN_BYTE, 0},
        {"▁", NORMAL, -9},
        {"a", NORMAL, -9},
        {"b", NORMAL, -9},
        {"世", NORMAL, -9},
        {"aa", NORMAL, -2},
        {"ab", NORMAL, 1},
        {"▁b", NORMAL, -3},
        {"▁▁▁", MR_TOKEN_ADDED, 0},
        {"<end_of_turn>", MR_TOKEN_ADDED, 0},
    };
    use("llama", pieces, MR_COUNT(pieces));
    return 0;
}

static void the_highest_score_merges_first_and_then_the_leftmost(void **state) {
    (void)state;
    assert_ids(encode("aab", 0), S_SPACE, S_A, S_AB);
    assert_ids(encode("aaa", 0), S_SPACE, S_AA, S_A);
    assert_ids(encode("b▁b b", ALL), S_BOS, S_SPACE_B, S_SPACE_B, S_SPACE_B);
}

static void merges_count_before_scores(void **state) {
    (void)state;
    const mr_str merges[] = {MR_STR("a a"), MR_STR("a b")};
    spec.merges = merges;
    spec.n_merges = MR_COUNT(merges);
    assert_ids(encode("aab", 0), S_SPACE, S_AA, S_B);
    spec.n_merges = spec.n_scores = 0;
    assert_refused("0 scores");
}

static void a_character_with_no_token_becomes_its_bytes(void **state) {
    (void)state;
    assert_ids(encode("世é", 0), S_SPACE, S_WORLD, S_C3, S_A9);
    mr_tokenizer *tokenizer = create();
    assert_true(mr_str_is(mr_vocab_bytes(mr_tokenizer_vocab(tokenizer), S_C3), "\xC3"));
    assert_true(mr_str_is(mr_vocab_bytes(mr_tokenizer_vocab(tokenizer), S_SPACE_B), " b"));
    mr_tokenizer_destroy(tokenizer);
}

static void the_file_says_which_pieces_get_a_space(void **state) {
    (void)state;
    assert_ids(encode("b</s>b</s> b", ALL), S_BOS, S_SPACE_B, S_EOS, S_SPACE_B, S_EOS, S_SPACE, S_SPACE_B);
    spec.prepend_scheme = MR_STR("always");
    assert_ids(encode("b</s>b</s> b", ALL), S_BOS, S_SPACE_B, S_EOS, S_SPACE_B, S_EOS, S_SPACE_B);
    spec.prepend_scheme = MR_STR("first");
    assert_ids(encode("b</s>b", ALL), S_BOS, S_SPACE_B, S_EOS, S_B);
    spec.prepend_scheme = (mr_str){0};
    spec.add_space_prefix = false;
    assert_ids(encode("b    b", 0), S_B, S_SPACES, S_SPACE_B);
}

static void an_ordinary_token_is_not_taken_for_bos_by_its_name(void **state) {
    (void)state;
    types[S_BOS] = NORMAL;
    assert_refused("does not say which");
}

static void gemmas_markers_of_turns_are_control_tokens(void **state) {
    (void)state;
    mr_tokenizer *tokenizer = create();
    assert_true(mr_tokenizer_ends_generation(tokenizer, S_TURN));
    mr_tokenizer_destroy(tokenizer);
}

static void a_reply_does_not_begin_with_the_added_space(void **state) {
    (void)state;
    for (int adds_space = 0; adds_space <= 1; adds_space++) {
        spec.add_space_prefix = adds_space;
        mr_tokenizer *tokenizer = create();
        mr_transcript reply = {0};
        mr_transcript_begin_reply(&reply, tokenizer, &(mr_tokens){0});
        mr_transcript_add_token(&reply, S_BOS, MR_STR(""));
        for (int i = 0; i < 2; i++) mr_transcript_add_token(&reply, S_SPACE_B, MR_STR(" b"));
        assert_string_equal(reply.text.data, adds_space ? "b b" : " b b");
        mr_transcript_free(&reply);
        mr_tokenizer_destroy(tokenizer);
    }
}

static void a_megabyte_is_merged_as_one_piece(void **state) {
    (void)state;
    assert_int_equal(count_in_a_megabyte_of("a"), 1 + 500000);
}

/* ---- WordPiece ---- */

enum { W_UNK, W_CLS, W_SEP, W_A, W_AB, W_THEN_A, W_THEN_BC, W_COMMA, W_WORLD, W_CAPITAL };

static int use_wordpiece(void **state) {
    (void)state;
    static const piece pieces[] = {
        {"[UNK]", NORMAL, 0}, {"[CLS]", NORMAL, 0}, {"[SEP]", NORMAL, 0}, {"▁a", NORMAL, 0},
        {"▁ab", NORMAL, 0},   {"a", NORMAL, 0},     {"bc", NORMAL, 0},    {"▁,", NORMAL, 0},
        {"▁世", NORMAL, 0},   {"▁Á", NORMAL, 0},
    };
    use("bert", pieces, MR_COUNT(pieces));
    return 0;
}

static void a_word_takes_the_longest_tokens_or_is_unknown(void **state) {
    (void)state;
    assert_ids(encode("aba aabc", 0), W_AB, W_THEN_A, W_A, W_THEN_A, W_THEN_BC);
    assert_ids(encode("abc a", 0), W_UNK, W_A);
    assert_ids(encode("", ALL), W_CLS, W_SEP);
    texts[W_UNK] = MR_STR("[PAD]");
    assert_refused("unknown words");
}

static void text_is_cleaned_folded_and_split(void **state) {
    (void)state;
    assert_ids(encode("Á\x01"
                      "B,a世a\u3000",
                      0),
               W_AB, W_COMMA, W_A, W_WORLD, W_A);
    spec.lowercase = spec.strip_accents = false;
    assert_ids(encode("Á", 0), W_CAPITAL);
}

static void a_word_of_over_a_hundred_characters_is_unknown(void **state) {
    (void)state;
    assert_int_equal(count_in_a_megabyte_of("a"), 1);
    assert_int_equal(count_in_a_megabyte_of("\u0301\u0316"), 0);
    char word[102] = "";
    memset(word, 'a', 100);
    mr_tokens tokens = encode(word, 0);
    assert_int_equal(tokens.count, 100);
    free(tokens.ids);
    word[100] = 'a';
    assert_ids(encode(word, 0), W_UNK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_highest_score_merges_first_and_then_the_leftmost, use_sentencepiece),
        cmocka_unit_test_setup(merges_count_before_scores, use_sentencepiece),
        cmocka_unit_test_setup(a_character_with_no_token_becomes_its_bytes, use_sentencepiece),
        cmocka_unit_test_setup(the_file_says_which_pieces_get_a_space, use_sentencepiece),
        cmocka_unit_test_setup(an_ordinary_token_is_not_taken_for_bos_by_its_name, use_sentencepiece),
        cmocka_unit_test_setup(gemmas_markers_of_turns_are_control_tokens, use_sentencepiece),
        cmocka_unit_test_setup(a_reply_does_not_begin_with_the_added_space, use_sentencepiece),
        cmocka_unit_test_setup(a_megabyte_is_merged_as_one_piece, use_sentencepiece),
        cmocka_unit_test_setup(a_word_takes_the_longest_tokens_or_is_unknown, use_wordpiece),
        cmocka_unit_test_setup(text_is_cleaned_folded_and_split, use_wordpiece),
        cmocka_unit_test_setup(a_word_of_over_a_hundred_characters_is_unknown, use_wordpiece),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
