#include "tests/test.h"

#include "base/alloc.h"
#include "base/suggest.h"

static size_t distance(const char *a, const char *b) {
    return mr_edit_distance(mr_str_of(a), mr_str_of(b));
}

static const char *nearest(mr_str typed) {
    static const char *const names[] = {"id", "top_k", "top_p", "max_tokens", "temperature", "stop"};
    mr_suggestion near = {.typed = typed};
    for (size_t i = 0; i < MR_COUNT(names); i++) mr_suggest(&near, names[i]);
    return near.best;
}

static void each_kind_of_slip_costs_one(void **state) {
    (void)state;
    assert_int_equal(distance("model", "modell"), 1);
    assert_int_equal(distance("model", "mdel"), 1);
    assert_int_equal(distance("model", "modal"), 1);
    assert_int_equal(distance("model", "modle"), 1);
    assert_int_equal(distance("kitten", "sitting"), 3);
    assert_int_equal(distance("", "abc"), 3);
    assert_int_equal(distance("CTX_SIZE", "ctx-size"), 0);
}

static void distance_is_symmetric_and_bounded_by_the_lengths(void **state) {
    (void)state;
    test_rng rng = {1};
    for (int round = 0; round < 2000; round++) {
        char words[2][9] = {"", ""};
        int sizes[2] = {test_int(&rng, 0, 8), test_int(&rng, 0, 8)};
        for (int w = 0; w < 2; w++) {
            for (int i = 0; i < sizes[w]; i++) words[w][i] = (char)test_int(&rng, 'a', 'c');
        }
        size_t d = distance(words[0], words[1]);
        assert_int_equal(d, distance(words[1], words[0]));
        assert_in_range(d, abs(sizes[0] - sizes[1]), MR_MAX(sizes[0], sizes[1]));
        assert_int_equal(d == 0, strcmp(words[0], words[1]) == 0);
    }
}

static void a_slip_or_the_start_of_a_name_finds_it(void **state) {
    (void)state;
    assert_string_equal(nearest(MR_STR("maxTokens")), "max_tokens");
    assert_string_equal(nearest(MR_STR("topp")), "top_p");
    assert_string_equal(nearest(MR_STR("ID")), "id");
    assert_string_equal(nearest(MR_STR("temp")), "temperature");
}

static void another_word_finds_nothing(void **state) {
    (void)state;
    assert_null(nearest(MR_STR("n")));
    assert_null(nearest(MR_STR("")));
    assert_null(nearest(MR_STR("stream")));
    assert_null(nearest((mr_str){"", (size_t)1 << 40})); /* too long even to be read */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_slip_costs_one),
        cmocka_unit_test(distance_is_symmetric_and_bounded_by_the_lengths),
        cmocka_unit_test(a_slip_or_the_start_of_a_name_finds_it),
        cmocka_unit_test(another_word_finds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
