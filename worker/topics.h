/* The topics of one queue. */
#pragma once

typedef enum {
    MR_TOPIC_JOBS,
    MR_TOPIC_RESULTS,
    MR_TOPIC_DEAD_LETTERS,
    MR_TOPIC_METRICS,
    MR_TOPIC_BATCHES,
    MR_N_TOPICS,
} mr_topic;

typedef struct {
    const char *name[MR_N_TOPICS];
} mr_topics;
