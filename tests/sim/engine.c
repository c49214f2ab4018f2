/* An engine whose jobs finish when the schedule says. A job's prompt is its number, and so is its text. */
#include <stdio.h>

#include "base/alloc.h"
#include "tests/sim/world.h"

static void submit(void *self, mr_request *request, void *tag) {
    sim_node *node = self;
    assert_true(node->n_tasks < sim.capacity);
    int job = (int)strtol(request->prompt.data, NULL, 10);
    node->tasks[node->n_tasks++] = (sim_task){.tag = tag, .job = job};
    sim.jobs[job].runs++;
    mr_request_free(request);
}

static void cancel(void *self, const void *tag) {
    sim_node *node = self;
    for (size_t i = 0; i < node->n_tasks; i++) {
        sim_task *task = &node->tasks[i];
        if (task->tag != tag || task->is_finished) continue;
        /* A job may finish before the engine sees that it was cancelled. */
        sim_kind kind = sim.jobs[task->job].kind;
        task->is_cancelled = task->is_cancelled || kind == SIM_LATE || kind == SIM_SLOW || sim_chance(50);
    }
}

static mr_completion complete(const sim_task *task) {
    if (task->is_cancelled)
        return (mr_completion){.error = {MR_CANCELLED, "cancelled"}, .finish = MR_FINISH_ERROR};
    mr_buf text = {0};
    int padding = sim.jobs[task->job].kind == SIM_LARGE_RESULT ? SIM_RECORD_BYTES : 0;
    mr_buf_printf(&text, "%d%*s", task->job, padding, "");
    return (mr_completion){.text = mr_buf_take(&text), .completion_tokens = task->job};
}

static bool poll_engine(void *self, void **tag, mr_completion *completion) {
    sim_node *node = self;
    for (size_t i = 0; i < node->n_tasks; i++) {
        if (!node->tasks[i].is_finished) continue;
        *tag = node->tasks[i].tag;
        *completion = complete(&node->tasks[i]);
        node->tasks[i] = node->tasks[--node->n_tasks];
        return true;
    }
    return false;
}

static mr_engine_stats get_stats(void *self) {
    (void)self;
    return (mr_engine_stats){0};
}

mr_engine_port sim_engine_port(sim_node *node) {
    return (mr_engine_port){submit,  cancel,   poll_engine, get_stats,   sim.capacity,
                            "print", "scalar", 1,           .self = node};
}

void sim_compute(sim_node *node, int percent) {
    for (size_t i = 0; i < node->n_tasks; i++) {
        sim_task *task = &node->tasks[i];
        sim_kind kind = task->is_cancelled ? SIM_GOOD : sim.jobs[task->job].kind;
        bool is_held = kind == SIM_LATE || (kind == SIM_SLOW && !sim.releases_slow_jobs);
        if (is_held || task->is_finished || !sim_chance(percent)) continue;
        if (kind == SIM_POISON) {
            sim_crash(node);
            return;
        }
        task->is_finished = true;
    }
}
