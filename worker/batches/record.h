/* The batches topic, which is compacted: the latest record of a key is the one that holds.
 *
 *     partition   key                                written by   see
 *     ORDERS      batch/<batch>                      submit       client/manifest.h
 *                 cancel/<batch>                     cancel       batches/cancellations.h
 *                 redrive/ and redrive/<batch>       redrive      client/redrive_marks.h
 *                 suspect/...                        workers      suspects.h
 *     PROGRESS    totals/<batch>/<writer>/<serial>   workers      batches/totals.h
 *                 worker/<group>/<worker>            workers      batches/presence.h
 *                 position/...                       workers      positions.h
 *
 * Every worker follows the orders, so what every worker writes is kept apart from them. A topic with one
 * partition holds both. Values are JSON objects with a version. Readers pass over other keys and fields. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buf.h"

#define MR_ORDERS_PARTITION 0

static inline int32_t mr_progress_partition(int n_partitions) {
    return n_partitions > 1 ? 1 : MR_ORDERS_PARTITION;
}

/* Moves `key` past `prefix`, if it starts with that. */
bool mr_batch_key_take(mr_str *key, const char *prefix);

/* Appends an object of the version and then `fields`, whose reference it takes. */
void mr_batch_record_write(json_t *fields, mr_buf *out);

/* Fails on a record that is damaged, or that a newer release wrote. */
json_t *mr_batch_record_read(mr_str value, mr_error *err);
/* For a record whose fields are not what they must be. Returns false. */
bool mr_batch_record_damaged(mr_error *err);

/* A hash is 16 hexadecimal digits, since many readers of JSON round a number past 2^53. */
json_t *mr_batch_hash_to_json(uint64_t hash);
bool mr_batch_hash_from_json(const json_t *value, uint64_t *hash);

/* One offset for each partition of a topic. Release *offsets with free(), even after a failure. */
json_t *mr_batch_offsets_to_json(const int64_t *offsets, size_t count);
bool mr_batch_offsets_from_json(const json_t *value, int64_t **offsets, size_t *count);
