/* Finds ids that come more than once, exactly, in flat memory. The ids go to a temporary file, and a table
 * holds the hash of each and where it is. Once the table is full, ids that it lacks are dealt out by hash to
 * sixteen more files, and each of those gets the table in its turn. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* `place` and `first_place` are the caller's, such as lines. Repeats are not reported in order. */
typedef void mr_duplicate_visitor(void *context, mr_str id, int64_t place, int64_t first_place);

typedef struct mr_duplicates mr_duplicates;

/* The table holds `capacity` ids, in 32 bytes each. */
mr_duplicates *mr_duplicates_create(size_t capacity, mr_duplicate_visitor *visit, void *context,
                                    mr_error *err);
void mr_duplicates_destroy(mr_duplicates *duplicates);

bool mr_duplicates_add(mr_duplicates *duplicates, mr_str id, int64_t place, mr_error *err);
/* Reports the rest. */
bool mr_duplicates_finish(mr_duplicates *duplicates, mr_error *err);
