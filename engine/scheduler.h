/* Decides what each step computes. It holds no tensors and no threads.
 *
 * Running sequences go oldest first, so those that decode come before the one whose prompt is still going
 * in chunks, and rows that are left admit more. When pages run out, the youngest sequence gives up its own
 * and waits to be recomputed. The pool holds any one sequence, so the oldest always finishes. */
#pragma once

#include "engine/pages.h"

typedef struct {
    /* The owner's. It appends a token after each step that gave the sequence logits. */
    int32_t *tokens;
    int n_tokens;
    int max_tokens; /* the most that it will ever have: no more than the context */
    bool every_row; /* each token is an output, so none can come from the cache */
    bool whole;     /* all its tokens go in one step, which has room for them; needs every_row */

    /* The scheduler's, and zero at first. */
    int32_t *pages;
    int n_pages;
    int n_computed;  /* tokens with KV, once the planned steps have run */
    int n_cached;    /* tokens that the cache served when it first ran */
    int passed_over; /* times that a later sequence was admitted first */
    bool started;
} mr_sequence;

typedef struct {
    mr_step step;
    mr_sequence **sequences; /* one for each span */
    int n_preempted;
} mr_plan;

typedef struct mr_scheduler mr_scheduler;

/* limits.max_outputs is how many sequences may run at once; `capacity`, how many there may be. */
mr_scheduler *mr_scheduler_create(mr_stage_limits limits, int capacity);
void mr_scheduler_destroy(mr_scheduler *scheduler);

void mr_scheduler_add(mr_scheduler *scheduler, mr_sequence *sequence);
void mr_scheduler_remove(mr_scheduler *scheduler, mr_sequence *sequence);

/* The running sequences, then the waiting ones. */
int mr_scheduler_count(const mr_scheduler *scheduler);
mr_sequence *mr_scheduler_at(const mr_scheduler *scheduler, int index);

/* The next step, which must be run before any later one. It has rows unless there are no sequences. */
const mr_plan *mr_scheduler_plan(mr_scheduler *scheduler);

/* For when the KV is lost: every sequence waits to be recomputed. */
void mr_scheduler_restart(mr_scheduler *scheduler);

int mr_scheduler_pages_held(const mr_scheduler *scheduler);
