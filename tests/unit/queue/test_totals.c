/* From the counters that write totals, through a topic, to the standing that sums them up. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "tests/test.h"
#include "worker/batches/cancellations.h"
#include "worker/batches/counter.h"
#include "worker/client/redrive_marks.h"
#include "worker/client/standing.h"

#define NOW 1000000
#define VERSION_1                                                                                            \
    "{\"version\":1,\"group\":\"g\",\"fingerprint\":\"f\",\"started_at_ms\":1,\"updated_at_ms\":2,"          \
    "\"answered\":5000000000,\"failed\":3,\"cancelled\":4,\"redriven\":5,\"prompt_tokens\":6,"               \
    "\"cached_tokens\":7,\"completion_tokens\":8,\"core_ms\":9,\"row_marks\":\"ff0000000000000a\"}"

static mr_error err;

static mr_counter *counter_of(const char *writer, const char *group, const char *fingerprint) {
    return mr_counter_create(&(mr_counter_options){"t", 1, writer, group, fingerprint});
}

static mr_standing *submitted(int64_t jobs, bool sealed) {
    mr_standing *standing = mr_standing_create("b", NOW - 60000);
    mr_buf value = {0};
    mr_manifest_encode(&(mr_manifest){.submission = "s", .jobs = jobs, .sealed = sealed}, "b", &value);
    assert_true(mr_standing_visit(standing, MR_STR("batch/b"), mr_buf_str(&value), &err));
    mr_buf_free(&value);
    return standing;
}

static void add_rows(mr_counter *counter, int64_t first, int64_t end, mr_count_kind kind) {
    for (int64_t row = first; row < end; row++) {
        mr_counter_add(counter, &(mr_counted_job){MR_STR("b"), row, kind, 10, 4, 2});
    }
}

/* A NULL standing is a transaction that aborts. */
static size_t transact(mr_counter *counter, mr_standing *standing, int64_t unix_ms, bool is_known_to_commit) {
    size_t count = 0;
    const mr_record *records = mr_counter_records(counter, unix_ms, &count);
    for (size_t i = 0; standing && i < count; i++) {
        assert_true(mr_standing_visit(standing, records[i].key, records[i].value, &err));
    }
    mr_counter_end(counter, is_known_to_commit);
    return count;
}

/* One transaction, of a writer that has no other. */
static void commit_rows(mr_standing *standing, const char *group, int64_t first, int64_t end,
                        mr_count_kind kind) {
    static int serial;
    char writer[16];
    (void)snprintf(writer, sizeof writer, "w%d", serial++);
    mr_counter *counter = counter_of(writer, group, "f");
    add_rows(counter, first, end, kind);
    transact(counter, standing, NOW, true);
    mr_counter_destroy(counter);
}

static mr_summary sum_up(mr_standing *standing, const char *group) {
    mr_summary summary = mr_standing_sum_up(standing, group, NOW);
    json_decref(summary.fingerprints);
    summary.fingerprints = NULL;
    return summary;
}

static void totals_are_exact_through_aborts_unknown_outcomes_and_crashes(void **state) {
    (void)state;
    enum { ROWS = 200, WORKERS = 3 };
    for (uint64_t seed = 0; seed < 50; seed++) {
        test_rng rng = {seed << 32};
        mr_standing *standing = submitted(ROWS, true);
        mr_counter *counters[WORKERS] = {0};
        char writers[WORKERS][16];
        for (int done = 0, starts = 0; done < ROWS;) {
            assert_int_equal(sum_up(standing, NULL).state, MR_BATCH_RUNNING);
            int at = test_int(&rng, 0, WORKERS - 1), end = test_int(&rng, done, MR_MIN(done + 9, ROWS));
            if (!counters[at] || test_int(&rng, 0, 9) == 0) {
                mr_counter_destroy(counters[at]);
                (void)snprintf(writers[at], sizeof writers[at], "w%d", starts++);
                counters[at] = counter_of(writers[at], "g", "f");
            }
            add_rows(counters[at], done, end, MR_COUNT_ANSWERED);
            mr_counter_add(counters[at], &(mr_counted_job){.batch = MR_STR("b2"), .row = done});
            bool commits = test_int(&rng, 0, 3) > 0;
            transact(counters[at], commits ? standing : NULL, NOW, commits && test_int(&rng, 0, 3) > 0);
            if (commits) done = end;
            assert_int_equal(sum_up(standing, NULL).answered, done);
        }
        mr_summary summary = sum_up(standing, NULL);
        assert_int_equal(summary.state, MR_BATCH_COMPLETE);
        assert_int_equal(summary.counts.prompt_tokens, 10 * ROWS);
        for (int i = 0; i < WORKERS; i++) mr_counter_destroy(counters[i]);
        mr_standing_destroy(standing);
    }
}

static void a_counter_forgets_old_batches_and_loses_no_count(void **state) {
    (void)state;
    mr_standing *standing = submitted(2, true);
    mr_counter *counter = counter_of("w", "g", "f");
    add_rows(counter, 0, 1, MR_COUNT_ANSWERED);
    for (int i = 0; i < MR_MAX_COUNTED_BATCHES; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "b%d", i);
        mr_counter_add(counter, &(mr_counted_job){.batch = mr_str_of(name)});
    }
    assert_int_equal(transact(counter, standing, NOW, true), MR_MAX_COUNTED_BATCHES + 1);
    add_rows(counter, 1, 2, MR_COUNT_ANSWERED);
    size_t count = 0;
    assert_contains(mr_counter_records(counter, NOW, &count)->value.data, "\"answered\":1,");
    assert_int_equal(transact(counter, standing, NOW, true), 1);
    assert_int_equal(sum_up(standing, NULL).state, MR_BATCH_COMPLETE);
    mr_counter_destroy(counter);
    mr_standing_destroy(standing);
}

static void a_job_of_no_batch_takes_its_share_of_time_and_gets_no_record(void **state) {
    (void)state;
    mr_standing *standing = submitted(1, true);
    mr_counter *counter = counter_of("w", "g", "f");
    mr_counter_spend(counter, 4000);
    assert_int_equal(transact(counter, standing, NOW, true), 0);
    add_rows(counter, 0, 1, MR_COUNT_ANSWERED);
    const mr_str names[] = {{0}, MR_STR("b/x"), MR_STR("b\0")};
    for (size_t i = 0; i < MR_COUNT(names); i++) {
        mr_counter_add(counter, &(mr_counted_job){.batch = names[i], .prompt_tokens = 8});
    }
    mr_counter_add(counter, &(mr_counted_job){.batch = MR_STR("b"), .row = -1});
    assert_int_equal(transact(counter, standing, NOW, true), 1);
    assert_int_equal(sum_up(standing, NULL).answered, 1);
    assert_int_equal(sum_up(standing, NULL).counts.core_ms, 1000);
    mr_counter_destroy(counter);
    mr_standing_destroy(standing);
}

static void rows_answered_twice_do_not_pass_for_a_complete_batch(void **state) {
    (void)state;
    mr_standing *standing = submitted(10, true);
    commit_rows(standing, "g", 0, 5, MR_COUNT_ANSWERED);
    commit_rows(standing, "g", 0, 5, MR_COUNT_ANSWERED);
    assert_int_equal(sum_up(standing, NULL).state, MR_BATCH_MISCOUNTED);
    mr_standing_destroy(standing);
}

static void a_redrive_makes_failed_rows_pending_again(void **state) {
    (void)state;
    mr_standing *standing = submitted(10, true);
    commit_rows(standing, "g", 0, 7, MR_COUNT_ANSWERED);
    commit_rows(standing, "g", 7, 10, MR_COUNT_FAILED);
    assert_int_equal(sum_up(standing, NULL).state, MR_BATCH_COMPLETE);
    commit_rows(standing, "", 7, 9, MR_COUNT_REDRIVEN);
    mr_summary summary = sum_up(standing, NULL);
    assert_true(summary.state == MR_BATCH_RUNNING && summary.failed == 1 && summary.pending == 2);
    commit_rows(standing, "g", 7, 8, MR_COUNT_ANSWERED);
    commit_rows(standing, "g", 8, 9, MR_COUNT_FAILED);
    summary = sum_up(standing, NULL);
    assert_true(summary.state == MR_BATCH_COMPLETE && summary.failed == 2 && summary.answered == 8);
    mr_standing_destroy(standing);
}

static void cancelling_closes_a_batch_that_was_never_sealed(void **state) {
    (void)state;
    mr_standing *standing = submitted(2, false);
    commit_rows(standing, "g", 0, 1, MR_COUNT_ANSWERED);
    assert_true(mr_standing_visit(standing, MR_STR("cancel/bb"), MR_STR("{}"), &err));
    assert_int_equal(sum_up(standing, NULL).state, MR_BATCH_SUBMITTING);
    assert_true(mr_standing_visit(standing, MR_STR("cancel/b"), MR_STR("{}"), &err));
    assert_int_equal(sum_up(standing, NULL).state, MR_BATCH_CANCELLING);
    commit_rows(standing, "g", 1, 2, MR_COUNT_CANCELLED);
    assert_int_equal(sum_up(standing, NULL).state, MR_BATCH_CANCELLED);
    mr_standing_destroy(standing);
}

static void each_group_is_counted_apart(void **state) {
    (void)state;
    mr_standing *standing = submitted(10, true);
    commit_rows(standing, "slow", 0, 4, MR_COUNT_ANSWERED);
    commit_rows(standing, "quick", 0, 3, MR_COUNT_ANSWERED);
    commit_rows(standing, "quick", 3, 6, MR_COUNT_ANSWERED);
    assert_string_equal(sum_up(standing, NULL).group, "quick");
    assert_int_equal(sum_up(standing, NULL).pending, 4);
    assert_int_equal(sum_up(standing, "slow").pending, 6);
    mr_standing_destroy(standing);
}

static void the_rate_is_of_the_last_minute(void **state) {
    (void)state;
    mr_standing *standing = submitted(1000, true);
    mr_counter *counter = counter_of("w", "g", "f");
    add_rows(counter, 0, 500, MR_COUNT_ANSWERED);
    transact(counter, NULL, NOW - 70000, true); /* compacted away */
    for (int64_t i = 0; i < 3; i++) {
        add_rows(counter, 500 + 60 * i, 560 + 60 * i, MR_COUNT_ANSWERED);
        transact(counter, standing, NOW - 60000 + 30000 * i, true);
    }
    assert_float_equal(sum_up(standing, NULL).jobs_per_second, 2, 1e-6);
    mr_counter_destroy(counter);
    mr_standing_destroy(standing);
}

static void version_1_is_read_and_written_byte_for_byte(void **state) {
    (void)state;
    mr_totals totals;
    mr_buf out = {0};
    assert_true(mr_totals_decode(MR_STR(VERSION_1), &totals, &err));
    assert_true(totals.counts.answered == 5000000000 && totals.counts.core_ms == 9);
    mr_totals_encode(&totals, &out);
    assert_string_equal(out.data, VERSION_1);
    mr_totals_free(&totals);
    mr_buf_free(&out);
}

static void damaged_totals_are_refused_or_harmless(void **state) {
    (void)state;
    static const char bytes[] = "09-\"{}[],:.ef";
    test_rng rng = {1};
    mr_standing *standing = submitted(3, true);
    for (int i = 0; i < 3000; i++) {
        char value[] = VERSION_1;
        value[test_int(&rng, 0, sizeof value - 2)] = bytes[test_int(&rng, 0, sizeof bytes - 1)];
        if (!mr_standing_visit(standing, MR_STR("totals/b/w/0"), MR_STR(VERSION_1), &err) ||
            !mr_standing_visit(standing, MR_STR("totals/b/w/1"), (mr_str){value, sizeof value - 1}, &err)) {
            assert_int_equal(err.status, MR_BAD_INPUT);
        }
        assert_int_equal(sum_up(standing, "g").state, MR_BATCH_MISCOUNTED);
    }
    mr_standing_destroy(standing);
}

static void the_latest_cancellations_are_kept(void **state) {
    (void)state;
    mr_cancellations *set = mr_cancellations_create();
    for (int i = 0; i <= MR_MAX_CANCELLED_BATCHES; i++) {
        char key[32];
        (void)snprintf(key, sizeof key, "cancel/b%d", i);
        assert_true(mr_cancellations_read(set, mr_str_of(key), MR_STR("of any release")));
    }
    assert_false(mr_cancellations_has(set, MR_STR("b0")));
    assert_true(mr_cancellations_has(set, MR_STR("b1")));
    assert_false(mr_cancellations_read(set, MR_STR("cancel/b1"), (mr_str){0}));
    assert_false(mr_cancellations_read(set, MR_STR("batch/b1"), MR_STR("{}")));
    assert_false(mr_cancellations_has(set, MR_STR("b1")) || mr_cancellations_has(set, (mr_str){0}));
    mr_cancellations_destroy(set);
}

static void a_letter_is_behind_the_mark_of_its_batch_or_of_all(void **state) {
    (void)state;
    mr_redrive_marks *marks = mr_redrive_marks_create();
    assert_true(
        mr_redrive_marks_read(marks, MR_STR("redrive/"), MR_STR("{\"version\":1,\"offsets\":[5,9]}"), &err));
    assert_true(
        mr_redrive_marks_read(marks, MR_STR("redrive/b"), MR_STR("{\"version\":1,\"offsets\":[7]}"), &err));
    assert_int_equal(mr_redrive_marks_get(marks, MR_STR("b"), 0), 7);
    assert_int_equal(mr_redrive_marks_get(marks, MR_STR("b"), 1), 9);
    assert_int_equal(mr_redrive_marks_get(marks, (mr_str){0}, 0), 5);
    assert_int_equal(mr_redrive_marks_highest(marks, 0), 7);
    assert_false(mr_redrive_marks_read(marks, MR_STR("redrive/c"), MR_STR("{\"version\":1}"), &err));
    mr_redrive_marks_destroy(marks);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_are_exact_through_aborts_unknown_outcomes_and_crashes),
        cmocka_unit_test(a_counter_forgets_old_batches_and_loses_no_count),
        cmocka_unit_test(a_job_of_no_batch_takes_its_share_of_time_and_gets_no_record),
        cmocka_unit_test(rows_answered_twice_do_not_pass_for_a_complete_batch),
        cmocka_unit_test(a_redrive_makes_failed_rows_pending_again),
        cmocka_unit_test(cancelling_closes_a_batch_that_was_never_sealed),
        cmocka_unit_test(each_group_is_counted_apart),
        cmocka_unit_test(the_rate_is_of_the_last_minute),
        cmocka_unit_test(version_1_is_read_and_written_byte_for_byte),
        cmocka_unit_test(damaged_totals_are_refused_or_harmless),
        cmocka_unit_test(the_latest_cancellations_are_kept),
        cmocka_unit_test(a_letter_is_behind_the_mark_of_its_batch_or_of_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
