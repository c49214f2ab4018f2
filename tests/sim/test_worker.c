/* The real loop and ledger, in the world of world.h. SIM_SCHEDULES sets how many schedules run. */
#include <stdlib.h>

#include "tests/sim/world.h"

#define SCHEDULES 500
#define EVENTS 400

static sim_node *const first = &sim.nodes[0];

static int any_partition(void) {
    return test_int(&sim.rng, 0, SIM_PARTITIONS - 1);
}

static bool has_no_lag(void) {
    for (int p = 0; p < SIM_PARTITIONS; p++) {
        if (sim.commits[p].offset != sim.ends[p] || first->holds[p] != SIM_HELD) return false;
    }
    return !first->is_evicted;
}

/* With no more faults, one worker must finish everything. */
static void drain(void) {
    sim.fault_percent = 0;
    sim.brokers_are_down = false;
    sim.releases_slow_jobs = true;
    if (!first->worker) sim_start(first);
    for (int round = 0; round < 10000 && !has_no_lag(); round++) {
        for (int p = 0; p < SIM_PARTITIONS; p++) sim_move(p, first);
        for (sim_node *node = sim.nodes; node < sim.nodes + SIM_NODES; node++) {
            sim_decide(node);
            sim_compute(node, 70);
            if (node->worker) sim_step(node);
        }
        sim.now_ms += 200;
    }
}

static void check_each_job_was_answered_once(int seed) {
    if (!has_no_lag()) fail_msg("seed %d: the lag did not reach 0", seed);
    for (const sim_job *job = sim.jobs; job < sim.jobs + sim.n_jobs; job++) {
        int answers = job->kind != SIM_TOMBSTONE && (!job->is_gone || job->results > 0);
        int errors = answers && job->kind != SIM_GOOD && job->kind != SIM_SLOW;
        if (job->results != answers || job->metrics != answers || job->errors != errors ||
            job->letters != errors) {
            fail_msg("seed %d: job %d of kind %d has %d results, %d errors, %d dead letters and %d metrics",
                     seed, (int)(job - sim.jobs), job->kind, job->results, job->errors, job->letters,
                     job->metrics);
        }
    }
}

static void drain_and_check(void) {
    drain();
    check_each_job_was_answered_once(0);
    sim_end();
}

static void stop_gracefully(sim_node *node) {
    mr_worker_stop(node->worker);
    for (int i = 0; i < 5 && !mr_worker_has_stopped(node->worker); i++) sim.now_ms += sim_step(node);
    sim_crash(node);
}

static void append_any_job(void) {
    sim_kind kind = sim_chance(80) ? SIM_GOOD : (sim_kind)test_int(&sim.rng, 0, SIM_N_KINDS - 1);
    sim_append(any_partition(), kind, sim_chance(20) ? test_int(&sim.rng, 1, 300) : 0);
}

static void disturb(sim_node *node) {
    switch (test_int(&sim.rng, 0, 7)) {
    case 0: sim_crash(node); break;
    case 1: stop_gracefully(node); break;
    case 2:
    case 3: node->is_evicted = true; break;
    case 4: sim.brokers_are_down = !sim.brokers_are_down && sim_chance(30); break;
    case 5: sim.releases_slow_jobs = !sim.releases_slow_jobs; break;
    case 6: sim.ends[any_partition()]++; break; /* a transaction's marker */
    default: sim.jobs[test_int(&sim.rng, 0, (int)sim.n_jobs - 1)].is_gone = true;
    }
}

static void run_event(void) {
    sim_node *node = &sim.nodes[test_int(&sim.rng, 0, SIM_NODES - 1)];
    int event = test_int(&sim.rng, 0, 99);
    sim.now_ms += test_int(&sim.rng, 0, 200);
    if (event < 15) {
        append_any_job();
    } else if (event < 18) {
        sim_decide(node);
    } else if (!node->worker) {
        sim_start(node);
    } else if (event < 30) {
        sim_move(any_partition(), node);
    } else if (event < 50) {
        sim_compute(node, 40);
    } else if (event < 94) {
        sim_step(node);
    } else {
        disturb(node);
    }
}

static void each_job_is_answered_once_in_any_schedule(void **state) {
    (void)state;
    const char *asked = getenv("SIM_SCHEDULES");
    int schedules = asked ? (int)strtol(asked, NULL, 10) : SCHEDULES;
    int late_commits = 0, fenced = 0, reruns = 0;
    for (int seed = 1; seed <= schedules; seed++) {
        sim_begin((uint64_t)seed, 1 + (size_t)seed % 12);
        sim.fault_percent = 10 * (seed % 5);
        for (int i = 0; i < 10; i++) append_any_job();
        for (int i = 0; i < EVENTS; i++) run_event();
        drain();
        check_each_job_was_answered_once(seed);
        late_commits += sim.n_late_commits;
        fenced += sim.n_fenced;
        for (size_t i = 0; i < sim.n_jobs; i++) reruns += sim.jobs[i].runs > 1;
        sim_end();
    }
    /* The schedules reach what they are for. */
    assert_true(late_commits > schedules && fenced > schedules / 10 && reruns > schedules);
}

/* ---- One worker, one thing at a time ---- */

static void begin_with(size_t capacity, int n_jobs, int n_partitions, sim_kind kind) {
    sim_begin(1, capacity);
    for (int i = 0; i < n_jobs; i++) sim_append(i % n_partitions, kind, 0);
    sim_start(first);
    for (int p = 0; p < SIM_PARTITIONS; p++) sim_move(p, first);
}

static void work(int steps, int step_ms) {
    for (int i = 0; i < steps; i++) {
        sim_compute(first, 100);
        sim_step(first);
        sim.now_ms += step_ms;
    }
}

static int count_results(void) {
    int count = 0;
    for (size_t i = 0; i < sim.n_jobs; i++) count += sim.jobs[i].results;
    return count;
}

static void failed_commits_are_retried_without_computing_again(void **state) {
    (void)state;
    begin_with(8, 200, 2, SIM_GOOD);
    sim.fault_percent = 50;
    work(300, 300);
    drain();
    assert_true(sim.n_late_commits > 0);
    for (size_t i = 0; i < sim.n_jobs; i++) assert_int_equal(sim.jobs[i].runs, 1);
    drain_and_check();
}

static void a_slow_job_holds_up_no_other_and_is_all_that_a_crash_repeats(void **state) {
    (void)state;
    begin_with(8, 1, 1, SIM_SLOW);
    for (int i = 0; i < 5000; i++) sim_append(0, SIM_GOOD, 0);
    work(800, 100);
    assert_int_equal(count_results(), 5000);
    assert_int_equal(sim.commits[0].offset, 0);
    assert_string_equal(sim.commits[0].metadata.data, "millrace:1:0,5001");
    sim_crash(first);
    drain();
    for (size_t i = 0; i < sim.n_jobs; i++) assert_int_equal(sim.jobs[i].runs, i == 0 ? 2 : 1);
    drain_and_check();
}

static void admission_pauses_before_the_metadata_overflows(void **state) {
    (void)state;
    begin_with(5000, 0, 1, SIM_GOOD);
    for (int i = 0; i < 6000; i++) sim_append(0, i % 2 ? SIM_GOOD : SIM_SLOW, 0);
    work(100, 600);
    assert_in_range(first->n_tasks, 1900, 2048);
    assert_in_range(sim.longest_metadata, 4000, MR_MAX_COMMIT_METADATA_BYTES - 1);
    sim_crash(first);
    drain_and_check();
}

static void partitions_share_the_engine_evenly(void **state) {
    (void)state;
    begin_with(12, 500, 1, SIM_GOOD);
    for (int i = 0; i < 30; i++) sim_append(1 + i % 3, SIM_GOOD, 0);
    sim_step(first);
    int running[SIM_PARTITIONS] = {0};
    for (size_t i = 0; i < first->n_tasks; i++) running[sim.jobs[first->tasks[i].job].partition]++;
    for (int p = 0; p < SIM_PARTITIONS; p++) assert_int_equal(running[p], 3);
    drain_and_check();
}

static void an_outage_stops_admission_and_fails_no_job(void **state) {
    (void)state;
    begin_with(64, 6000, 4, SIM_GOOD);
    sim.brokers_are_down = true;
    work(200, 1000);
    int64_t taken = mr_worker_get_totals(first->worker).taken_jobs;
    assert_in_range(taken, 1000, 5000);
    work(200, 1000);
    assert_int_equal(mr_worker_get_totals(first->worker).taken_jobs, taken);
    drain_and_check();
}

static void results_share_transactions_and_an_idle_worker_makes_none(void **state) {
    (void)state;
    begin_with(1, 1000, 1, SIM_GOOD);
    work(1001, 10);
    assert_int_equal(count_results(), 1000);
    assert_in_range(sim.n_commits, 19, 21);
    work(100, 1000);
    int commits = sim.n_commits;
    work(100, 1000);
    assert_int_equal(sim.n_commits, commits);
    assert_true(sim_step(first) >= 1000);
    assert_true(sim.n_worker_metrics > 0);
    drain_and_check();
}

static void finished_jobs_are_committed_on_a_revoke_and_on_a_stop(void **state) {
    (void)state;
    begin_with(8, 100, 1, SIM_GOOD);
    sim_step(first);
    sim_compute(first, 100);
    sim_move(0, &sim.nodes[1]);
    sim_step(first);
    assert_int_equal(count_results(), 8);

    sim_move(0, first);
    sim_step(first);
    first->tasks[5].is_finished = true;
    mr_worker_stop(first->worker);
    sim_step(first);
    assert_true(mr_worker_has_stopped(first->worker));
    assert_int_equal(count_results(), 9);
    sim_crash(first);
    drain_and_check();
}

static void a_partition_that_was_lost_and_regained_drops_its_old_results(void **state) {
    (void)state;
    begin_with(8, 4, 1, SIM_GOOD);
    sim_step(first);
    first->is_evicted = true;
    while (first->is_evicted) sim_step(first);
    for (size_t i = 0; i < first->n_tasks; i++) first->tasks[i].is_cancelled = false;
    sim_move(0, first);
    sim_step(first);
    assert_int_equal(first->n_tasks, 8);
    drain_and_check();
}

static void expect_refusal(int64_t offset, const char *metadata, const char *message) {
    begin_with(8, 4, 1, SIM_GOOD);
    sim.commits[0] = (mr_bookmark){0, offset, mr_str_copy(mr_str_of(metadata))};
    int wait_ms = 0;
    mr_error err;
    assert_false(mr_worker_step(first->worker, &wait_ms, &err));
    assert_contains(err.message, "jobs, partition 0");
    assert_contains(err.message, message);
    assert_int_equal(count_results(), 0);
    sim_end();
}

static void a_commit_that_cannot_be_trusted_stops_the_worker(void **state) {
    (void)state;
    expect_refusal(0, "millrace:2:0", "upgrade this worker");
    expect_refusal(90, "millrace:1:90", "truncated or made again");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_job_is_answered_once_in_any_schedule),
        cmocka_unit_test(failed_commits_are_retried_without_computing_again),
        cmocka_unit_test(a_slow_job_holds_up_no_other_and_is_all_that_a_crash_repeats),
        cmocka_unit_test(admission_pauses_before_the_metadata_overflows),
        cmocka_unit_test(partitions_share_the_engine_evenly),
        cmocka_unit_test(an_outage_stops_admission_and_fails_no_job),
        cmocka_unit_test(results_share_transactions_and_an_idle_worker_makes_none),
        cmocka_unit_test(finished_jobs_are_committed_on_a_revoke_and_on_a_stop),
        cmocka_unit_test(a_partition_that_was_lost_and_regained_drops_its_old_results),
        cmocka_unit_test(a_commit_that_cannot_be_trusted_stops_the_worker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
