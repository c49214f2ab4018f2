/* The batches topic (worker/batches/record.h), as the commands read and write it.
 *
 * A command that writes does so in turns. Taking one fences every other process with the same transactional
 * id and decides any transaction of theirs, so what it reads next is final, and its commit goes through only
 * if no one has taken a turn since:
 *
 *     do    take a turn -> read the topic -> commit
 *     while that fails, and mr_batches_should_retry */
#pragma once

#include "worker/cluster.h"

typedef enum { MR_BATCHES_ORDERS, MR_BATCHES_ALL } mr_batches_part;

/* Gets each record in turn. A tombstone's value is absent. */
typedef struct {
    bool (*visit)(void *context, mr_str key, mr_str value, mr_error *err);
    void *context;
} mr_batches_visitor;

/* Reads all that was committed before the call. The reader that it returns can go on following the topic. */
mr_reader *mr_batches_open(mr_cluster *cluster, mr_batches_part part, mr_batches_visitor visitor,
                           mr_error *err);
/* The records that have arrived since, or do within `timeout_ms`. */
bool mr_batches_follow(mr_reader *reader, int timeout_ms, mr_batches_visitor visitor, mr_error *err);
/* Opens and closes. */
bool mr_batches_read(mr_cluster *cluster, mr_batches_part part, mr_batches_visitor visitor, mr_error *err);

/* For a batch's `submit` and `cancel`. */
mr_producer *mr_batches_producer(const mr_cluster *cluster, const char *batch, mr_error *err);
/* A record for the partition of orders, which borrows both buffers. */
mr_record mr_batches_order(const mr_cluster *cluster, const mr_buf *key, const mr_buf *value);

/* True after an outage or a lost turn, which it logs, and then pauses for. The pause is random, and grows
 * with *failures, which starts at 0: of two commands that fence each other, one soon gets a whole turn. */
bool mr_batches_should_retry(const mr_error *err, int *failures);
