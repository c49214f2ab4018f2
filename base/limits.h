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
/* Pages are counted in ints, and each has a record in memory. */
#define MR_MAX_KV_TOKENS (1 << 28)
/* The size of the kernel's default affinity mask. */
#define MR_MAX_THREADS 1024

/* ---- A model's shape ---- */

/* Llama 3.1 405B has 126 layers and 128 heads, and Gemma's heads have 256 values. Attention keeps one head,
 * and a number for each head, on the stack. */
#define MR_MAX_LAYERS 1024
#define MR_MAX_HEADS 1024
#define MR_MAX_HEAD_SIZE 512
/* The width, the feed-forward width and the vocabulary, so that no size computed from them overflows. */
#define MR_MAX_MODEL_SIZE (1 << 22)
