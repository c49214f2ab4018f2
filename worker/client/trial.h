/* Estimates how long a file would take, by answering a random sample of its jobs. */
#pragma once

#include "engine/engine.h"

/* Starts as {.capacity = ...}. */
typedef struct {
    size_t capacity; /* below the engine's */
    struct mr_sampled_job *jobs;
    size_t count;
    int64_t n_offered;
} mr_trial;

/* `most_tokens` is of its prompt and the longest answer. It may take what `request` owns. */
void mr_trial_offer(mr_trial *trial, mr_request *request, int64_t most_tokens);
void mr_trial_free(mr_trial *trial);

typedef struct {
    double seconds;
    size_t n_tried;
    bool is_rough; /* time ran out, so the rest of the sample was taken to run to max_tokens at the same speed
                    */
} mr_estimate;

/* Takes about `budget_ms` at most. The engine is then good only for destroying. */
mr_estimate mr_trial_run(mr_trial *trial, mr_engine *engine, int budget_ms);
