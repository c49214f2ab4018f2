#include "worker/client/duplicates.h"

#include <stdio.h>

#include "base/alloc.h"
#include "tests/test.h"

enum { COUNT = 2000 };

static void note(void *context, mr_str id, int64_t place, int64_t first_place) {
    int64_t *firsts = context;
    assert_true(id.size > 0);
    assert_int_equal(firsts[place], -1);
    firsts[place] = first_place;
}

static void each_repeat_is_reported_once_with_its_first_however_small_the_table(void **state) {
    (void)state;
    const size_t capacities[] = {3, 100, COUNT};
    test_rng rng = {1};
    for (size_t c = 0; c < MR_COUNT(capacities); c++) {
        int64_t found[COUNT], expected[COUNT], first_of[COUNT];
        for (int i = 0; i < COUNT; i++) found[i] = first_of[i] = -1;
        mr_error err;
        mr_duplicates *duplicates = mr_duplicates_create(capacities[c], note, found, &err);
        for (int place = 0; place < COUNT; place++) {
            int id = test_int(&rng, 0, COUNT - 1);
            char text[16];
            (void)snprintf(text, sizeof text, "%d", id);
            assert_true(mr_duplicates_add(duplicates, mr_str_of(text), place, &err));
            expected[place] = first_of[id];
            if (first_of[id] < 0) first_of[id] = place;
        }
        assert_true(mr_duplicates_finish(duplicates, &err));
        assert_memory_equal(found, expected, sizeof found);
        mr_duplicates_destroy(duplicates);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_repeat_is_reported_once_with_its_first_however_small_the_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
