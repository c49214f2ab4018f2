/* Limits on the queue. */
#pragma once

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
