/* The bare engine's speed, and the two limits of the machine that it is held against. */
#pragma once

#include "engine/forward.h"
#include "engine/runtime.h"

/* Each of `n_jobs` sequences of random tokens has a prompt, and then generates. With no prompt it generates
 * from an empty context. Tokenizing and sampling are left out, as llama-bench leaves them out. */
typedef struct {
    int n_prompt, n_generated, n_jobs;
} mr_workload;

typedef struct {
    int64_t ns;
    int64_t op_ns[MR_OP_COUNT];
    int64_t parallel_ns;  /* the part of `ns` in which the pool had several tasks */
    double multiply_adds; /* with weights, so without attention's */
    double bytes;         /* of weights and KV that the steps had to read */
} mr_measurement;

/* The runtime's limits must hold the workload. Where its stage keeps the weights, only `ns` is measured. */
bool mr_measure_workload(mr_runtime *runtime, mr_workload workload, mr_measurement *out, mr_error *err);

/* 8-bit multiply-adds a second, with every thread doing nothing else: the best of several tries. */
double mr_measure_int8_peak(const mr_runtime *runtime);

/* Bytes a second that all threads together read from memory: the best of several tries. */
bool mr_measure_bandwidth(const mr_runtime *runtime, double *bytes_per_s, mr_error *err);
