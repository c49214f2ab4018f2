#include "engine/scheduler.h"

#include <string.h>

#include "base/alloc.h"

struct mr_scheduler {
    mr_stage_limits limits;
    mr_pages *pages;
    mr_sequence **all; /* the running, oldest first, then the waiting */
    int n_running, count;

    mr_plan plan;
    mr_span *spans;
    int32_t *tokens, *page_tables;
};

static int pages_for(int n_tokens) {
    return MR_CEIL_DIV(n_tokens, MR_PAGE_TOKENS);
}

mr_scheduler *mr_scheduler_create(mr_stage_limits limits, int capacity) {
    size_t parallel = (size_t)limits.max_outputs;
    mr_scheduler *scheduler = mr_alloc(1, sizeof *scheduler);
    *scheduler = (mr_scheduler){
        .limits = limits,
        .pages = mr_pages_create(limits.n_pages),
        .all = mr_alloc((size_t)capacity, sizeof(mr_sequence *)),
        .plan.sequences = mr_alloc(parallel, sizeof(mr_sequence *)),
        .spans = mr_alloc(parallel, sizeof(mr_span)),
        .tokens = mr_alloc((size_t)limits.max_rows, sizeof(int32_t)),
        .page_tables = mr_alloc(parallel * (size_t)pages_for(limits.context_tokens), sizeof(int32_t)),
    };
    return scheduler;
}

void mr_scheduler_destroy(mr_scheduler *scheduler) {
    if (!scheduler) return;
    while (scheduler->count > 0) mr_scheduler_remove(scheduler, scheduler->all[scheduler->count - 1]);
    mr_pages_destroy(scheduler->pages);
    free(scheduler->all);
    free(scheduler->plan.sequences);
    free(scheduler->spans);
    free(scheduler->tokens);
    free(scheduler->page_tables);
    free(scheduler);
}

int mr_scheduler_count(const mr_scheduler *scheduler) {
    return scheduler->count;
}

mr_sequence *mr_scheduler_at(const mr_scheduler *scheduler, int index) {
    return scheduler->all[index];
}

int mr_scheduler_pages_held(const mr_scheduler *scheduler) {
    return scheduler->limits.n_pages - mr_pages_available(scheduler->pages);
}

void mr_scheduler_add(mr_scheduler *scheduler, mr_sequence *sequence) {
    sequence->pages = mr_alloc((size_t)pages_for(sequence->max_tokens), sizeof(int32_t));
    scheduler->all[scheduler->count++] = sequence;
}

/* The last page first, so that the cache keeps the start of a prompt longest. */
static void release_pages(mr_scheduler *scheduler, mr_sequence *sequence) {
    while (sequence->n_pages > 0) mr_pages_release(scheduler->pages, sequence->pages[--sequence->n_pages]);
    sequence->n_computed = 0;
}

void mr_scheduler_remove(mr_scheduler *scheduler, mr_sequence *sequence) {
    int index = 0;
    while (scheduler->all[index] != sequence) index++;
    scheduler->n_running -= index < scheduler->n_running;
    memmove(&scheduler->all[index], &scheduler->all[index + 1],
            (size_t)(--scheduler->count - index) * sizeof(mr_sequence *));
    release_pages(scheduler, sequence);
    free(sequence->pages);
    sequence->pages = NULL;
}

/* It becomes the first to wait. */
static void preempt_youngest(mr_scheduler *scheduler) {
    release_pages(scheduler, scheduler->all[--scheduler->n_running]);
    scheduler->plan.n_preempted++;
}

void mr_scheduler_restart(mr_scheduler *scheduler) {
    while (scheduler->n_running > 0) preempt_youngest(scheduler);
    mr_pages_forget(scheduler->pages);
}

/* False if the sequence had to give way itself. */
static bool find_pages(mr_scheduler *scheduler, int index) {
    mr_sequence *sequence = scheduler->all[index];
    while (index < scheduler->n_running && sequence->n_pages < pages_for(sequence->n_tokens)) {
        if (mr_pages_available(scheduler->pages) == 0) {
            preempt_youngest(scheduler);
        } else {
            sequence->pages[sequence->n_pages++] = mr_pages_take(scheduler->pages);
        }
    }
    return index < scheduler->n_running;
}

/* Pages are published as they are planned, so that a later span of the same step can share them. */
static void add_span(mr_scheduler *scheduler, mr_sequence *sequence) {
    mr_step *step = &scheduler->plan.step;
    int first = sequence->n_computed,
        n_rows = MR_MIN(sequence->n_tokens - first, scheduler->limits.max_rows - step->n_rows);
    int end = first + n_rows, n_outputs = sequence->every_row ? n_rows : end == sequence->n_tokens;
    scheduler->plan.sequences[step->n_spans] = sequence;
    scheduler->spans[step->n_spans++] = (mr_span){first, n_rows, n_outputs, step->n_pages};
    memcpy(scheduler->tokens + step->n_rows, sequence->tokens + first, (size_t)n_rows * sizeof(int32_t));
    memcpy(scheduler->page_tables + step->n_pages, sequence->pages, (size_t)pages_for(end) * sizeof(int32_t));
    step->n_rows += n_rows;
    step->n_outputs += n_outputs;
    step->n_pages += pages_for(end);
    for (int i = first / MR_PAGE_TOKENS; !sequence->every_row && i < end / MR_PAGE_TOKENS; i++) {
        mr_pages_publish(scheduler->pages, sequence->pages[i], i ? sequence->pages[i - 1] : MR_NO_PAGE,
                         sequence->tokens + (size_t)i * MR_PAGE_TOKENS);
    }
    sequence->n_computed = end;
}

/* Fills a waiting sequence's page table from the cache. Its last token is left, to give logits. */
static int match(const mr_scheduler *scheduler, const mr_sequence *sequence) {
    if (sequence->every_row) return 0;
    return mr_pages_match(scheduler->pages, sequence->tokens, (sequence->n_tokens - 1) / MR_PAGE_TOKENS,
                          sequence->pages);
}

/* The waiting sequence with the longest cached prefix, unless the first has been passed over enough. */
static int choose(const mr_scheduler *scheduler) {
    int best = scheduler->n_running;
    const mr_sequence *first = scheduler->all[best];
    if (first->started || first->passed_over >= scheduler->limits.max_outputs) return best;
    for (int i = best + 1, most = match(scheduler, first); i < scheduler->count; i++) {
        int cached = match(scheduler, scheduler->all[i]);
        if (cached <= most) continue;
        most = cached;
        best = i;
    }
    return best;
}

/* Leaves a page for each running sequence that may grow, so that a newcomer is seldom preempted at once. */
static bool fits(const mr_scheduler *scheduler, const mr_sequence *sequence, int n_cached) {
    if (sequence->whole && scheduler->plan.step.n_rows + sequence->n_tokens > scheduler->limits.max_rows)
        return false;
    int needed = pages_for(sequence->n_tokens);
    for (int i = 0; i < n_cached; i++) needed -= mr_pages_is_held(scheduler->pages, sequence->pages[i]);
    int available = mr_pages_available(scheduler->pages);
    if (available >= needed + scheduler->n_running) return true;
    for (int i = 0; i < scheduler->n_running; i++)
        needed += scheduler->all[i]->n_pages < pages_for(scheduler->all[i]->max_tokens);
    return available >= needed;
}

static bool admit(mr_scheduler *scheduler) {
    if (scheduler->n_running == MR_MIN(scheduler->count, scheduler->limits.max_outputs)) return false;
    int index = choose(scheduler);
    mr_sequence *sequence = scheduler->all[index];
    int n_cached = match(scheduler, sequence);
    if (!fits(scheduler, sequence, n_cached)) return false;

    for (; index > scheduler->n_running; index--) {
        scheduler->all[index] = scheduler->all[index - 1];
        scheduler->all[index]->passed_over++;
    }
    scheduler->all[scheduler->n_running++] = sequence;
    for (; sequence->n_pages < n_cached; sequence->n_pages++)
        mr_pages_retain(scheduler->pages, sequence->pages[sequence->n_pages]);
    sequence->n_computed = n_cached * MR_PAGE_TOKENS;
    if (!sequence->started) sequence->n_cached = sequence->n_computed;
    sequence->started = true;
    return true;
}

const mr_plan *mr_scheduler_plan(mr_scheduler *scheduler) {
    mr_plan *plan = &scheduler->plan;
    plan->step =
        (mr_step){.spans = scheduler->spans, .tokens = scheduler->tokens, .pages = scheduler->page_tables};
    plan->n_preempted = 0;
    for (int i = 0; plan->step.n_rows < scheduler->limits.max_rows; i++) {
        if (i == scheduler->n_running && (plan->n_preempted > 0 || !admit(scheduler))) break;
        if (!find_pages(scheduler, i)) break;
        add_span(scheduler, scheduler->all[i]);
    }
    return plan;
}
