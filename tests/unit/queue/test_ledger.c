#include "consumer/ledger.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "tests/test.h"

static mr_ledger *resume(int64_t offset, const char *metadata) {
    mr_error err;
    mr_ledger *ledger = mr_ledger_create(offset, mr_str_of(metadata), &err);
    if (!ledger) fail_msg("%s", err.message);
    return ledger;
}

static void expect_commit(const mr_ledger *ledger, int64_t offset, const char *expected) {
    mr_buf metadata = {0};
    assert_int_equal(mr_ledger_save(ledger, &metadata), offset);
    assert_string_equal(metadata.data, expected);
    mr_buf_free(&metadata);
}

static void the_commit_is_the_lowest_open_job_and_names_the_others(void **state) {
    (void)state;
    mr_ledger *ledger = resume(40, NULL);
    const int64_t jobs[] = {40, 41, 42, 43, 45};
    for (size_t i = 0; i < MR_COUNT(jobs); i++) assert_true(mr_ledger_admit(ledger, jobs[i]));
    mr_ledger_finish(ledger, 45);
    mr_ledger_finish(ledger, 41);
    mr_ledger_finish(ledger, 42);
    expect_commit(ledger, 40, "millrace:1:40,3,3");
    mr_ledger_finish(ledger, 40);
    expect_commit(ledger, 43, "millrace:1:43,3");
    mr_ledger_finish(ledger, 43);
    expect_commit(ledger, 46, "millrace:1:46");
    mr_ledger_destroy(ledger);
}

static void the_next_owner_runs_only_the_open_jobs(void **state) {
    (void)state;
    mr_ledger *ledger = resume(40, "millrace:1:40,3,3");
    assert_false(mr_ledger_was_foreign(ledger));
    for (int64_t offset = 38; offset < 48; offset++) {
        assert_int_equal(mr_ledger_admit(ledger, offset), offset == 40 || offset == 43 || offset >= 46);
    }
    assert_false(mr_ledger_admit(ledger, 43));
    mr_ledger_destroy(ledger);
}

static void markers_and_vanished_jobs_are_committed_past(void **state) {
    (void)state;
    mr_ledger *ledger = resume(40, "millrace:1:40,3,3");
    assert_true(mr_ledger_admit(ledger, 43));
    assert_false(mr_ledger_skip_to(ledger, 46));
    assert_true(mr_ledger_skip_to(ledger, 47));
    expect_commit(ledger, 43, "millrace:1:43,4");
    mr_ledger_finish(ledger, 43);
    expect_commit(ledger, 47, "millrace:1:47");
    mr_ledger_destroy(ledger);
}

static void the_landmark_is_the_furthest_record_that_any_owner_read(void **state) {
    (void)state;
    mr_ledger *ledger = resume(40, "millrace:1:40,6;45=9");
    assert_true(mr_ledger_admit(ledger, 40));
    mr_ledger_note_landmark(ledger, (mr_landmark){40, 1});
    expect_commit(ledger, 40, "millrace:1:40,6;45=9");
    assert_true(mr_ledger_admit(ledger, 47));
    mr_ledger_note_landmark(ledger, (mr_landmark){47, 2});
    expect_commit(ledger, 40, "millrace:1:40,7,1;47=2");
    mr_ledger_destroy(ledger);
}

static void metadata_that_belongs_elsewhere_is_set_aside(void **state) {
    (void)state;
    const char *const others[] = {"AgAAAYzL", "millrace", "millrace:1:40,3,3", "millrace:1:9;8=1"};
    for (size_t i = 0; i < MR_COUNT(others); i++) {
        mr_ledger *ledger = resume(7, others[i]);
        assert_true(mr_ledger_was_foreign(ledger));
        expect_commit(ledger, 7, "millrace:1:7");
        assert_true(mr_ledger_admit(ledger, 41));
        mr_ledger_destroy(ledger);
    }
}

static void newer_or_damaged_metadata_is_refused(void **state) {
    (void)state;
    mr_error err;
    assert_null(mr_ledger_create(7, MR_STR("millrace:2;anything"), &err));
    assert_contains(err.message, "version 2");
    const char *const damaged[] = {"millrace:",
                                   "millrace:0:7",
                                   "millrace:1",
                                   "millrace:1:",
                                   "millrace:1:7,",
                                   "millrace:1:7,0",
                                   "millrace:1:7,-1",
                                   "millrace:1:7 ",
                                   "millrace:1:7;",
                                   "millrace:1:7;6",
                                   "millrace:1:7;7=1",
                                   "millrace:1:7;6=4294967296",
                                   "millrace:1:99999999999999999999",
                                   "millrace:1:7,9223372036854775807"};
    for (size_t i = 0; i < MR_COUNT(damaged); i++) {
        assert_null(mr_ledger_create(7, mr_str_of(damaged[i]), &err));
        assert_contains(err.message, "damaged");
    }
}

/* ---- Against a plain array of states ---- */

enum { N_JOBS = 4000 };
typedef enum { WAITING, RUNNING, DONE } job_state;

typedef struct {
    test_rng rng;
    mr_ledger *ledger;
    int64_t offsets[N_JOBS];
    job_state states[N_JOBS];
    int next, n_running, n_refusals;
} model;

static void hand_over(model *m) {
    mr_buf metadata = {0};
    int64_t offset = mr_ledger_save(m->ledger, &metadata);
    assert_true(metadata.size < MR_MAX_COMMIT_METADATA_BYTES);
    assert_int_equal(strspn(metadata.data, "millrace:,;=0123456789"), metadata.size);
    mr_ledger_destroy(m->ledger);
    m->ledger = resume(offset, metadata.data);
    mr_buf_free(&metadata);
    m->next = m->n_running = 0;
    for (int i = 0; i < N_JOBS; i++) {
        if (m->states[i] == RUNNING) m->states[i] = WAITING;
        assert_int_equal(mr_ledger_is_done(m->ledger, m->offsets[i]), m->states[i] == DONE);
        m->next += m->offsets[i] < offset;
    }
}

static void read_some(model *m) {
    for (int count = test_int(&m->rng, 1, 1500); count > 0 && m->next < N_JOBS; count--, m->next++) {
        if (!mr_ledger_has_room(m->ledger)) {
            assert_true(m->n_running > 0); /* or nothing could ever make room */
            m->n_refusals++;
            return;
        }
        bool runs = mr_ledger_admit(m->ledger, m->offsets[m->next]);
        mr_ledger_note_landmark(m->ledger, (mr_landmark){m->offsets[m->next], UINT32_MAX});
        assert_int_equal(runs, m->states[m->next] == WAITING);
        if (runs) m->states[m->next] = RUNNING;
        m->n_running += runs;
    }
}

static void finish_some(model *m) {
    int percent = test_int(&m->rng, 0, 60);
    for (int i = 0; i < m->next; i++) {
        if (m->states[i] != RUNNING || test_int(&m->rng, 0, 99) >= percent) continue;
        mr_ledger_finish(m->ledger, m->offsets[i]);
        m->states[i] = DONE;
        m->n_running--;
    }
}

static void any_order_of_jobs_and_owners_agrees_with_a_plain_array(void **state) {
    (void)state;
    int refusals = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        model *m = mr_alloc(1, sizeof *m);
        *m = (model){.rng = {seed << 32}, .ledger = resume(-1, NULL)};
        int64_t offset = seed % 2 ? INT64_C(1) << 62 : 0;
        for (int i = 0; i < N_JOBS; i++) {
            m->offsets[i] = offset += INT64_C(1) << test_int(&m->rng, 0, (int)(seed % 5) * 12);
        }
        while (m->next < N_JOBS || m->n_running > 0) {
            read_some(m);
            if (test_int(&m->rng, 0, 3) == 0) hand_over(m);
            finish_some(m);
        }
        hand_over(m);
        for (int i = 0; i < N_JOBS; i++) assert_int_equal(m->states[i], DONE);
        refusals += m->n_refusals;
        mr_ledger_destroy(m->ledger);
        free(m);
    }
    assert_true(refusals > 60);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_commit_is_the_lowest_open_job_and_names_the_others),
        cmocka_unit_test(the_next_owner_runs_only_the_open_jobs),
        cmocka_unit_test(markers_and_vanished_jobs_are_committed_past),
        cmocka_unit_test(the_landmark_is_the_furthest_record_that_any_owner_read),
        cmocka_unit_test(metadata_that_belongs_elsewhere_is_set_aside),
        cmocka_unit_test(newer_or_damaged_metadata_is_refused),
        cmocka_unit_test(any_order_of_jobs_and_owners_agrees_with_a_plain_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
