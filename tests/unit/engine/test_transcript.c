#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/transcript.h"
#include "tests/test.h"

/* Feeds `bytes` in random pieces, and checks that the text and the stream are both `expected`. */
static void check_pieces(test_rng *rng, mr_str bytes, const mr_str *stop, mr_str expected) {
    mr_transcript transcript = {.stops = stop, .n_stops = stop != NULL};
    mr_buf streamed = {0};
    for (size_t at = 0, size = 0; !transcript.ended; at += size) {
        size = (size_t)test_int(rng, 0, 5);
        size = MR_MIN(size, bytes.size - at);
        mr_transcript_add(&transcript, (mr_str){bytes.data + at, size});
        if (at == bytes.size) mr_transcript_end(&transcript);
        mr_str piece = mr_transcript_stream(&transcript);
        assert_true(mr_utf8_is_valid(piece));
        mr_buf_add_str(&streamed, piece);
    }
    assert_true(mr_str_equal(mr_buf_str(&transcript.text), expected));
    assert_true(mr_str_equal(mr_buf_str(&streamed), expected));
    mr_buf_free(&streamed);
    mr_transcript_free(&transcript);
}

static void where_tokens_end_changes_neither_the_text_nor_the_stop(void **state) {
    (void)state;
    static const char *const parts[] = {"a", "b", "é", "€", "😀", "\xE2", "\x82", "\xF0\x9F", "\xFF"};
    test_rng rng = {1};
    for (int trial = 0; trial < 3000; trial++) {
        mr_buf bytes = {0}, stop = {0}, whole = {0};
        for (int i = test_int(&rng, 0, 30); i > 0; i--)
            mr_buf_add_text(&bytes, parts[test_int(&rng, 0, trial % 2 ? 3 : 8)]);
        for (int i = test_int(&rng, 1, 3); i > 0; i--) mr_buf_add_text(&stop, parts[test_int(&rng, 0, 3)]);
        mr_utf8_repair(&whole, mr_buf_str(&bytes));
        check_pieces(&rng, mr_buf_str(&bytes), NULL, mr_buf_str(&whole));

        const char *found = strstr(whole.data, mr_buf_str(&stop).data);
        if (found) mr_buf_truncate(&whole, (size_t)(found - whole.data));
        check_pieces(&rng, mr_buf_str(&bytes), &(mr_str){stop.data, stop.size}, mr_buf_str(&whole));
        mr_buf_free(&bytes);
        mr_buf_free(&stop);
        mr_buf_free(&whole);
    }
}

static void of_two_stops_in_one_token_the_earlier_counts(void **state) {
    (void)state;
    const mr_str stops[] = {MR_STR("c"), MR_STR("bcd")};
    mr_transcript transcript = {.stops = stops, .n_stops = 2};
    assert_true(mr_transcript_add(&transcript, MR_STR("ab")));
    assert_false(mr_transcript_add(&transcript, MR_STR("cde")));
    assert_string_equal(transcript.text.data, "a");
    mr_transcript_free(&transcript);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(where_tokens_end_changes_neither_the_text_nor_the_stop),
        cmocka_unit_test(of_two_stops_in_one_token_the_earlier_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
