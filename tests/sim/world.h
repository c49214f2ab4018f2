/* A seeded stand-in for Kafka and the engine, around real workers. It keeps the rules that the guarantee
 * rests on, and no kinder ones:
 *
 *   - a commit is fenced by membership of the group, not by ownership of the partition
 *   - a commit that fails may go through later, until its producer is prepared again
 *   - a partition with an undecided commit has no stable offset
 *   - a consumer may be handed records again, and offsets have gaps
 *
 * There is one world at a time, since the clock has no context. */
#pragma once

#include "tests/test.h"
#include "worker/worker.h"

#define SIM_PARTITIONS 4
#define SIM_NODES 3
#define SIM_RECORD_BYTES 3000 /* the topics' limit, which workers learn only by being refused */

typedef enum {
    SIM_GOOD,
    SIM_SLOW, /* finishes only when sim.releases_slow_jobs */
    SIM_BAD,
    SIM_LARGE_RESULT,
    SIM_LARGE_HEADER,
    SIM_LARGE_BAD,
    SIM_TOMBSTONE,
    SIM_N_KINDS,
} sim_kind;

typedef struct {
    sim_kind kind;
    int partition;
    int64_t offset;
    bool is_gone;                          /* compacted away */
    int runs;                              /* times that an engine was given it */
    int results, errors, letters, metrics; /* committed */
} sim_job;

typedef struct {
    int job;
    mr_topic topic;
    bool is_error;
} sim_write;

typedef struct {
    bool is_open, will_commit;
    sim_write *writes;
    size_t n_writes;
    mr_bookmark bookmarks[SIM_PARTITIONS];
    size_t n_bookmarks;
} sim_transaction;

typedef struct {
    void *tag;
    int job;
    bool is_finished, is_cancelled;
} sim_task;

typedef enum { SIM_NOT_HELD, SIM_ASSIGNED, SIM_HELD, SIM_REVOKING } sim_hold;

typedef struct {
    mr_worker *worker; /* NULL while it is down */
    bool is_evicted;   /* and it has not been told yet */
    sim_hold holds[SIM_PARTITIONS];
    int64_t positions[SIM_PARTITIONS], reported_ends[SIM_PARTITIONS];
    sim_transaction transaction;
    sim_task *tasks;
    size_t n_tasks;
} sim_node;

typedef struct {
    test_rng rng;
    int64_t now_ms;
    int fault_percent;
    bool brokers_are_down, releases_slow_jobs;
    size_t capacity; /* of each engine */
    sim_job *jobs;
    size_t n_jobs, jobs_capacity;
    int64_t ends[SIM_PARTITIONS];
    mr_bookmark commits[SIM_PARTITIONS];
    sim_node nodes[SIM_NODES];
    int n_commits, n_late_commits, n_fenced, n_worker_metrics;
    size_t longest_metadata;
} sim_world;

extern sim_world sim;

void sim_begin(uint64_t seed, size_t capacity);
void sim_end(void);
bool sim_chance(int percent);

/* Appends a job after `gap` offsets that hold none. */
void sim_append(int partition, sim_kind kind, int gap);

void sim_start(sim_node *node);
void sim_crash(sim_node *node);
/* Returns how long the worker would now wait. */
int sim_step(sim_node *node);
/* Finishes each of the node's running jobs with this chance. */
void sim_compute(sim_node *node, int percent);
/* Ends the node's undecided transaction, as its timeout would. */
void sim_decide(sim_node *node);
/* Gives the node the partition if it is free, and otherwise asks its owner to hand it over. */
void sim_move(int partition, sim_node *node);

/* The engine's stand-in, in engine.c. */
mr_engine_port sim_engine_port(sim_node *node);
