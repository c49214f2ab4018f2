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
/* An id travels in the job's result, metric and dead letter, none of which may fail to fit. */
#define MR_MAX_ID_BYTES 4096
/* As compact JSON. An error result carries it, and must fit one Kafka record even where Avro doubles it. */
#define MR_MAX_METADATA_BYTES 262144
/* Keys at the top of metadata. Avro C's maps have no seeded hash, so their time can be quadratic. */
#define MR_MAX_METADATA_KEYS 4096
/* Lists and objects inside one another, in one field. Reading them recurses. */
#define MR_MAX_NESTING 64
/* Values in one field of a job, metadata apart. Each takes a few hundred bytes while it is read. */
#define MR_MAX_FIELD_VALUES 65536

/* ---- Commits ---- */

/* What a broker accepts as one partition's commit metadata, by default. It bounds the ledger, and so lets
 * about 2,000 jobs of one partition run at once. */
#define MR_MAX_COMMIT_METADATA_BYTES 4096
/* Finished work that makes a transaction start at once. A worker takes no more until that one commits, so
 * this bounds its memory while brokers are down. */
#define MR_MAX_TRANSACTION_BYTES (2 << 20)
/* The records of the jobs that a worker has in flight, each of which is kept for its dead letter. */
#define MR_MAX_RUNNING_BYTES (32 << 20)
/* Jobs fetched ahead, shared out between the topic's partitions. */
#define MR_MAX_PREFETCH_JOBS 16384
#define MR_MAX_PREFETCH_BYTES (8 << 20)

/* ---- Topics and batches ---- */

/* Of a topic that millrace creates. A worker may hold a fetch for each. */
#define MR_MAX_PARTITIONS 4096
/* Kafka's own limit on a topic's name. The names of batches and instances share it. */
#define MR_MAX_NAME_BYTES 249
/* Putting a batch in order takes 16 bytes of a temporary file for each row. */
#define MR_MAX_BATCH_JOBS 10000000000
/* A file of Kafka settings is read whole. */
#define MR_MAX_SETTINGS_BYTES (1 << 20)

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

/* ---- Tokenizers ---- */

/* Of tokens, and of merges. Their tables are built in memory; the largest real ones have under 600,000. */
#define MR_MAX_VOCAB_ENTRIES (1 << 22)
/* An added token is looked for at every byte of a text. It also keeps all tokens' bytes below 4 GiB. */
#define MR_MAX_TOKEN_BYTES 1000
/* One text to tokenize, or one that a template makes. A single word needs up to 40 times its size. */
#define MR_MAX_TEXT_BYTES (16 << 20)

/* ---- Chat templates ---- */

/* The syntax tree stays in memory. The longest real templates have about 30 kB. */
#define MR_MAX_TEMPLATE_BYTES (1 << 20)
/* Of syntax, macro calls and values together: each level takes room on the thread's stack. */
#define MR_MAX_TEMPLATE_DEPTH 256
/* Other jobs wait while one is rendered. Steps are counted, not timed, so that every host agrees. */
#define MR_MAX_TEMPLATE_STEPS 50000000
/* A rendering frees nothing until it ends. */
#define MR_MAX_TEMPLATE_MEMORY_BYTES (128 << 20)

/* ---- Model files ---- */

/* A GGUF or safetensors header is held in memory. A vocabulary of 260,000 tokens takes about 15 MB. */
#define MR_MAX_MODEL_HEADER_BYTES (64 << 20)
/* Real files have under a hundred keys, and at most a few thousand tensors. */
#define MR_MAX_MODEL_KEYS 65536
#define MR_MAX_MODEL_TENSORS 65536
/* Rows and columns are counted in ints. Real tensors have under a million of either. */
#define MR_MAX_TENSOR_SIDE (1 << 28)
/* A JSON file of a Hugging Face folder is parsed whole. The largest tokenizer.json files are about 35 MB. */
#define MR_MAX_MODEL_JSON_BYTES (64 << 20)

/* ---- Downloads ---- */

/* Tries in a row that bring no new bytes. The pauses between them double, from a quarter of a second. */
#define MR_MAX_DOWNLOAD_TRIES 6
/* A hub redirects once for a renamed repository, and once to its storage. */
#define MR_MAX_REDIRECTS 10
/* A connection that carries nothing for this long is dropped, and tried again. */
#define MR_MAX_HTTP_SILENCE_S 60
/* A host that a firewall hides never answers, and a cached model should not wait long for it. */
#define MR_MAX_HTTP_CONNECT_S 10
/* A reply's headers are held in memory; signed addresses make them a few kB. Also bounds an error page. */
#define MR_MAX_HTTP_HEADER_BYTES (256 << 10)
/* The longest pause that a hub's Retry-After gets. */
#define MR_MAX_RETRY_AFTER_S 60
