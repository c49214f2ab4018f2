/* Records that go into a transaction beside the answers: the worker's metric, and its part of the batches
 * topic. The list owns their keys and values. */
#pragma once

#include "producer/producer.h"

/* Starts as {0}. */
typedef struct {
    mr_record *records;
    size_t count, capacity;
} mr_notes;

/* Takes what the buffers hold. A NULL `value` makes a tombstone. `topic` outlives the list. */
void mr_notes_add(mr_notes *notes, const char *topic, int32_t partition, mr_buf *key, mr_buf *value);
void mr_notes_free(mr_notes *notes);
