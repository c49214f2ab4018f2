/* The real loop and ledger, through random schedules in the world of world.h. SIM_SCHEDULES sets how many. */
#include <stdlib.h>

#include "base/alloc.h"
#include "consumer/ledger.h"
#include "tests/sim/world.h"

#ifndef SCHEDULES
#define SCHEDULES 10000
#endif

/* ---- Bugs, put in on purpose ---- */

typedef enum {
    NO_BUG,
    COMMITS_PAST_OPEN_JOBS,
    FORGETS_FINISHED_JOBS,
    TRUSTS_NO_COMMIT,
    MISCOUNTS_IN_DOUBT
} bug;
static bug planted;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker gives these names
__typeof__(mr_ledger_save) __real_mr_ledger_save, __wrap_mr_ledger_save;
__typeof__(mr_ledger_is_done) __real_mr_ledger_is_done, __wrap_mr_ledger_is_done;
__typeof__(mr_counter_end) __real_mr_counter_end, __wrap_mr_counter_end;

int64_t __wrap_mr_ledger_save(const mr_ledger *ledger, mr_buf *metadata) {
    if (planted != COMMITS_PAST_OPEN_JOBS && planted != FORGETS_FINISHED_JOBS)
        return __real_mr_ledger_save(ledger, metadata);
    mr_buf_add_text(metadata, "");
    return planted == COMMITS_PAST_OPEN_JOBS ? mr_ledger_end(ledger) : mr_ledger_start(ledger);
}

bool __wrap_mr_ledger_is_done(const mr_ledger *ledger, int64_t offset) {
    return planted != TRUSTS_NO_COMMIT && __real_mr_ledger_is_done(ledger, offset);
}

void __wrap_mr_counter_end(mr_counter *counter, bool has_committed) {
    __real_mr_counter_end(counter, has_committed || planted == MISCOUNTS_IN_DOUBT);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void expect_to_be_caught(bug which, const char *symptom) {
    planted = which;
    bool is_caught = false;
    for (int seed = 3; seed <= 150 && !is_caught; seed += 3) { /* those that keep their topic and offsets */
        mr_error err;
        sim_run_schedule(seed);
        is_caught = !sim_check(&err) && strstr(err.message, symptom);
        sim_end();
    }
    planted = NO_BUG;
    assert_true(is_caught);
}

static void a_broken_ledger_is_caught(void **state) {
    (void)state;
    expect_to_be_caught(COMMITS_PAST_OPEN_JOBS, "has 0 results");
    expect_to_be_caught(FORGETS_FINISHED_JOBS, "has 2 results");
    expect_to_be_caught(TRUSTS_NO_COMMIT, "has 2 results");
    expect_to_be_caught(MISCOUNTS_IN_DOUBT, "totals");
}

static void each_job_is_answered_once_in_any_schedule(void **state) {
    (void)state;
    const char *asked = getenv("SIM_SCHEDULES");
    int schedules = asked ? (int)strtol(asked, NULL, 10) : SCHEDULES;
    int late_commits = 0, fenced = 0, reruns = 0, faults = 0, remakes = 0, expiries = 0, cancelled = 0;
    for (int seed = 1; seed <= schedules; seed++) {
        mr_error err;
        sim_run_schedule(seed);
        if (!sim_check(&err)) fail_msg("seed %d: %s", seed, err.message);
        late_commits += sim.n_late_commits;
        fenced += sim.n_fenced;
        faults += sim.n_faults;
        remakes += sim.n_remakes;
        expiries += sim.n_expiries;
        for (size_t i = 0; i < sim.n_jobs; i++) {
            reruns += sim.jobs[i].runs > 1;
            cancelled += sim.jobs[i].outcome == MR_CANCELLED;
        }
        sim_end();
    }
    print_message("%d schedules: %d late commits, %d fenced, %d jobs rerun, %d crashes, %d remade topics, "
                  "%d expiries, %d jobs cancelled\n",
                  schedules, late_commits, fenced, reruns, faults, remakes, expiries, cancelled);
    /* The schedules reach what they are for. */
    assert_true(late_commits > schedules / 2 && fenced > schedules / 2 && reruns > schedules);
    assert_true(faults > schedules && cancelled > schedules / 2);
    assert_true(remakes > schedules / 10 && expiries > schedules / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_job_is_answered_once_in_any_schedule),
        cmocka_unit_test(a_broken_ledger_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
