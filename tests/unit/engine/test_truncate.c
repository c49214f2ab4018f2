#include "base/utf8.h"
#include "engine/truncate.h"
#include "tests/unit/text/toy_vocab.h"

static mr_vocab vocab;

static int create_vocab(void **state) {
    (void)state;
    toy_vocab toy;
    toy_init(&toy, "gpt-2");
    mr_error err;
    return !mr_vocab_init(&vocab, MR_BYTE_LEVEL, toy.tokens, toy.types, N_TOKENS, &err);
}

static int destroy_vocab(void **state) {
    (void)state;
    mr_vocab_free(&vocab);
    return 0;
}

/* A token for each byte, and a control token for each '|'. */
static mr_tokens tokens_of(const char *text) {
    mr_tokens tokens = {0};
    for (; *text; text++) mr_tokens_add(&tokens, *text == '|' ? IM_END : (unsigned char)*text);
    return tokens;
}

/* Frees the tokens. */
static mr_str text_of(mr_tokens tokens) {
    mr_buf text = {0};
    for (size_t i = 0; i < tokens.count; i++)
        mr_buf_add_byte(&text, tokens.ids[i] == IM_END ? '|' : tokens.ids[i]);
    free(tokens.ids);
    return mr_buf_take(&text);
}

static void assert_text(mr_tokens tokens, const char *expected) {
    mr_str text = text_of(tokens);
    assert_string_equal(text.data, expected);
    mr_str_free(&text);
}

static void a_long_message_loses_its_middle(void **state) {
    (void)state;
    mr_tokens tokens =
        tokens_of("|system: label each review|user: abcdefghijklmnopqrstuvwxyz0123456789|reply:");
    assert_false(mr_truncate_middles(&vocab, &tokens, 50));
    assert_true(mr_truncate_middles(&vocab, &tokens, 64));
    assert_text(tokens, "|system: label each review|user: abcdefghivwxyz0123456789|reply:");
}

static mr_tokens repeated(int n_instruction, const char *between, int n_row) {
    mr_buf text = {0};
    for (int i = 0; i < n_instruction + n_row; i++)
        mr_buf_printf(&text, "%s%c", i == n_instruction ? between : "", i < n_instruction ? 'i' : 'r');
    mr_tokens tokens = tokens_of(text.data);
    mr_buf_free(&text);
    return tokens;
}

static void an_instruction_that_is_longer_than_its_row_stays_whole(void **state) {
    (void)state;
    static const char *const betweens[] = {"|", ":"};
    for (size_t i = 0; i < MR_COUNT(betweens); i++) {
        mr_tokens tokens = repeated(1024, betweens[i], 900);
        assert_true(mr_truncate_middles(&vocab, &tokens, 1536));
        mr_str expected = text_of(repeated(1024, betweens[i], 511));
        assert_text(tokens, expected.data);
        mr_str_free(&expected);
    }
    mr_tokens tokens = repeated(900, "|", 800); /* neither is long enough alone */
    assert_true(mr_truncate_middles(&vocab, &tokens, 101));
    mr_str expected = text_of(repeated(50, "|", 50));
    assert_text(tokens, expected.data);
    mr_str_free(&expected);
}

static void a_text_to_embed_loses_its_end_but_not_its_closing_token(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"abcdefghij", "abcdef"}, {"|abcdefghij|", "|abcd|"}, {"abcd🙂efg", "abcd"}};
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_tokens tokens = tokens_of(cases[i][0]);
        mr_truncate_end(&vocab, &tokens, 6);
        assert_text(tokens, cases[i][1]);
    }
}

static size_t count_controls(const char *text) {
    size_t count = 0;
    for (; *text; text++) count += *text == '|';
    return count;
}

static void any_cut_fits_with_little_to_spare_and_keeps_controls_and_characters_whole(void **state) {
    (void)state;
    static const char *const characters[] = {"a", "é", "€", "🙂"};
    test_rng rng = {1};
    int n_cut = 0;
    for (int trial = 0; trial < 500; trial++) {
        mr_buf text = {0};
        for (int i = test_int(&rng, 2, 200); i > 0; i--)
            mr_buf_add_text(&text, test_int(&rng, 0, 30) ? characters[test_int(&rng, 0, 3)] : "|");
        mr_tokens tokens = tokens_of(text.data);
        const size_t room = (size_t)test_int(&rng, 1, (int)text.size - 1),
                     n_controls = count_controls(text.data);
        const bool is_cut = mr_truncate_middles(&vocab, &tokens, room);
        mr_str cut = text_of(tokens);
        if (is_cut) assert_in_range(room - cut.size, 0, 7 * (n_controls + 1));
        if (!is_cut) assert_string_equal(cut.data, text.data);
        assert_true(mr_utf8_is_valid(cut));
        assert_int_equal(count_controls(cut.data), n_controls);
        n_cut += is_cut;
        mr_str_free(&cut);
        mr_buf_free(&text);
    }
    assert_in_range(n_cut, 200, 450);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_message_loses_its_middle),
        cmocka_unit_test(an_instruction_that_is_longer_than_its_row_stays_whole),
        cmocka_unit_test(a_text_to_embed_loses_its_end_but_not_its_closing_token),
        cmocka_unit_test(any_cut_fits_with_little_to_spare_and_keeps_controls_and_characters_whole),
    };
    return cmocka_run_group_tests(tests, create_vocab, destroy_vocab);
}
