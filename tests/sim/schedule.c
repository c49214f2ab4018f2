/* Random schedules, and what must hold at the end of each. */
#include "base/alloc.h"
#include "tests/sim/world.h"

#define EVENTS 180
#define LONG_EVENTS 600 /* in one schedule of seven */
#define DRAIN_ROUNDS 3000

static sim_node *const first = &sim.nodes[0];

/* Each schedule has one kind. Together, they can leave no way to tell one log from another. */
typedef enum { COMPACTIONS, EXPIRIES, REMAKES, N_LOG_FAULTS } log_fault;

static int any_partition(void) {
    return test_int(&sim.rng, 0, SIM_PARTITIONS - 1);
}

/* Only a remade topic may stop a worker. The operator then does as its message says. */
static void step(sim_node *node) {
    static const char label[] = "jobs, partition ";
    sim_step(node);
    if (node->worker) return;
    const char *message = node->exit.message, *at = strstr(message, label);
    if (!sim.n_remakes || !strstr(message, "made again")) fail_msg("a worker failed: %s", message);
    if (!at || !strstr(message, "nothing shows")) return;
    mr_bookmark *commit = &sim.commits[strtol(at + strlen(label), NULL, 10)];
    if (commit->offset < 0) commit->offset = 0;
}

static bool has_no_lag(void) {
    for (int p = 0; p < SIM_PARTITIONS; p++) {
        if (sim.commits[p].offset != sim.ends[p] || first->lanes[p].hold != SIM_HELD) return false;
    }
    return !first->is_evicted;
}

void sim_drain(void) {
    sim.fault_percent = 0;
    sim.brokers_are_down = sim.registry_is_down = false;
    sim.releases_slow_jobs = true;
    for (int round = 0; round < DRAIN_ROUNDS && !has_no_lag(); round++) {
        if (!first->worker) sim_start(first);
        for (int p = 0; p < SIM_PARTITIONS; p++) sim_move(p, first);
        for (sim_node *node = sim.nodes; node < sim.nodes + SIM_NODES; node++) {
            sim_decide(node);
            sim_compute(node, 70);
            if (node->worker) step(node);
        }
        sim.now_ms += 200;
    }
}

static bool has_right_outcome(const sim_job *job) {
    static const mr_status expected[SIM_N_KINDS] = {[SIM_BAD] = MR_BAD_JOB,
                                                    [SIM_LARGE_RESULT] = MR_JOB_TOO_LONG,
                                                    [SIM_LARGE_HEADER] = MR_JOB_TOO_LONG,
                                                    [SIM_LARGE_BAD] = MR_BAD_JOB,
                                                    [SIM_OTHER_MODEL] = MR_WRONG_MODEL,
                                                    [SIM_LATE] = MR_EXPIRED,
                                                    [SIM_POISON] = MR_CRASHED};
    bool may_be_cancelled = sim.is_cancelled[(job - sim.jobs) % SIM_BATCHES];
    return job->outcome == expected[job->kind] || (job->outcome == MR_CANCELLED && may_be_cancelled);
}

bool sim_check(mr_error *err) {
    for (const sim_job *job = sim.jobs; job < sim.jobs + sim.n_jobs; job++) {
        bool is_excused = (job->is_compacted || job->is_deleted) && job->results == 0;
        int answers = job->kind != SIM_TOMBSTONE && !is_excused;
        int letters = answers && job->outcome != MR_OK && job->outcome != MR_CANCELLED;
        if (job->results == answers && job->metrics == answers && job->letters == letters &&
            (!answers || has_right_outcome(job))) {
            continue;
        }
        return mr_fail(err, MR_BAD_INPUT,
                       "job %d of kind %d has %d results (%s), %d dead letters and %d metrics",
                       (int)(job - sim.jobs), job->kind, job->results, mr_status_code(job->outcome),
                       job->letters, job->metrics);
    }
    if (!has_no_lag()) return mr_fail(err, MR_BAD_INPUT, "the lag did not reach 0");
    return sim_totals_are_exact() || mr_fail(err, MR_BAD_INPUT, "the totals differ from the results");
}

static void append_any_job(void) {
    sim_kind kind = sim_chance(80) ? SIM_GOOD : (sim_kind)test_int(&sim.rng, 0, SIM_N_KINDS - 1);
    sim_append(any_partition(), kind, sim_chance(20) ? test_int(&sim.rng, 1, 300) : 0);
}

static void stop_gracefully(sim_node *node) {
    mr_worker_stop(node->worker, test_int(&sim.rng, 0, 1000));
    for (int i = 0; i < 5 && node->worker && !mr_worker_has_stopped(node->worker); i++) {
        step(node);
        sim.now_ms += 300;
        sim_compute(node, 30);
    }
    sim_kill(node);
}

/* A worker learns that its topic was deleted from the loss of a commit, so it must have one. */
static bool all_know_commits(void) {
    for (const sim_node *node = sim.nodes; node < sim.nodes + SIM_NODES; node++) {
        for (const sim_lane *lane = node->lanes; lane < node->lanes + SIM_PARTITIONS; lane++) {
            if (lane->hold >= SIM_HELD && !lane->knows_commit) return false;
        }
    }
    return true;
}

static void disturb_log(log_fault fault) {
    if (fault == COMPACTIONS) sim.jobs[test_int(&sim.rng, 0, (int)sim.n_jobs - 1)].is_compacted = true;
    if (fault == EXPIRIES && sim_chance(50)) sim_expire_offsets();
    if (fault != REMAKES || !all_know_commits()) return;
    sim_remake_topic();
    for (int count = test_int(&sim.rng, 0, 30); count > 0; count--) append_any_job();
}

static void disturb(sim_node *node, log_fault fault) {
    switch (test_int(&sim.rng, 0, 8)) {
    case 0: sim_kill(node); break;
    case 1: stop_gracefully(node); break;
    case 2:
    case 3: node->is_evicted = true; break;
    case 4: sim.brokers_are_down = !sim.brokers_are_down && sim_chance(30); break;
    case 5: sim.releases_slow_jobs = !sim.releases_slow_jobs; break;
    case 6: sim.ends[any_partition()]++; break; /* a transaction's marker */
    case 7:
        sim.registry_is_down = !sim.registry_is_down && sim_chance(30);
        if (sim_chance(10)) sim_cancel(0);
        break;
    default: disturb_log(fault);
    }
}

static void run_event(log_fault fault) {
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
        step(node);
    } else {
        disturb(node, fault);
    }
}

void sim_run_schedule(int seed) {
    sim_begin((uint64_t)seed, 1 + (size_t)seed % 13);
    sim.fault_percent = 10 * (seed % 5);
    sim.tells_record_limit = seed % 2;
    for (int i = 0; i < 10; i++) append_any_job();
    for (int i = seed % 7 ? EVENTS : LONG_EVENTS; i > 0; i--) run_event((log_fault)(seed % N_LOG_FAULTS));
    sim_drain();
}
