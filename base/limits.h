/* Every limit on what users give us, with its reason. docs/limits.md has a row for each. */
#pragma once

/* ---- Messages ---- */

/* An error travels inside a result, so its size is fixed. */
#define MR_MAX_ERROR_BYTES 1024

/* ---- Jobs ---- */

/* One encoded job. Kafka's default record limit is about 1 MB; the rest is room for key and headers. */
#define MR_MAX_JOB_BYTES 900000
/* A chat template may do work for each pair of messages. */
#define MR_MAX_MESSAGES 4096
/* Each stop string is searched for after every token, on the engine's thread. */
#define MR_MAX_STOPS 16
#define MR_MAX_STOP_BYTES 256

/* ---- Engine ---- */

/* Each thread keeps attention scores for a whole context. */
#define MR_MAX_CONTEXT_TOKENS (1 << 20)
/* Each job in flight may need a row of logits, the size of the vocabulary, in every step. */
#define MR_MAX_PARALLEL 4096
/* Each row of a step has its own activations. */
#define MR_MAX_BATCH_ROWS 16384
/* The size of the kernel's default affinity mask. */
#define MR_MAX_THREADS 1024
