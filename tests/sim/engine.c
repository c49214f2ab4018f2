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
        /* A job may finish before the engine sees that it was cancelled. */
        if (node->tasks[i].tag == tag)
            node->tasks[i].is_cancelled = !node->tasks[i].is_finished && sim_chance(50);
    }
}

static mr_completion complete(const sim_task *task) {
    if (task->is_cancelled)
        return (mr_completion){.error = {MR_CANCELLED, "cancelled"}, .finish = MR_FINISH_ERROR};
    mr_buf text = {0};
    int padding = sim.jobs[task->job].kind == SIM_LARGE_RESULT ? SIM_RECORD_BYTES : 0;
    mr_buf_printf(&text, "%d%*s", task->job, padding, "");
    return (mr_completion){.text = mr_buf_take(&text)};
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
    return (mr_engine_port){submit, cancel, poll_engine, get_stats, sim.capacity, "print", "scalar", 1, node};
}

void sim_compute(sim_node *node, int percent) {
    for (size_t i = 0; i < node->n_tasks; i++) {
        sim_task *task = &node->tasks[i];
        bool is_held = sim.jobs[task->job].kind == SIM_SLOW && !sim.releases_slow_jobs && !task->is_cancelled;
        if (!is_held && sim_chance(percent)) task->is_finished = true;
    }
}
