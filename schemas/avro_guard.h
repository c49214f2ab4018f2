/* Walks untrusted Avro against its schema, before Avro C sees it. Avro C believes what it reads: a
 * negative length corrupts its heap, a large one is allocated, and counts and depth have no bound. It
 * also merges a map's duplicate keys, and ends a key at a NUL.
 *
 * A value that passes is one that Avro C reads without error, in time and memory linear in its size. */
#pragma once

#include <avro.h>

#include "base/buf.h"

/* Checks the value that starts `bytes`, and gives its size. `max_items` bounds the items of all its
 * arrays and maps together. Fails with MR_BAD_JOB, or MR_JOB_TOO_LONG past a limit. */
bool mr_avro_guard(avro_schema_t schema, mr_str bytes, size_t max_items, size_t *size, mr_error *err);
