/* The items of a file of any kind that is read, in flat memory. */
#pragma once

#include "worker/client/input/csv_header.h"
#include "worker/client/input/kind.h"
#include "worker/client/input/stream.h"

typedef struct {
    mr_csv_hint separator; /* one that is certain makes text CSV */
    mr_column_needs needs;
    bool are_rows; /* JSON and Avro too are held to `needs`, and not only CSV */
} mr_items_options;

typedef struct mr_items mr_items;

/* Waits for the start of the file. Refuses a kind that is not read, and a table that lacks what is needed: by
 * its header, its schema, or the keys of its first objects. */
mr_items *mr_items_open(const char *path, const mr_items_options *options, mr_error *err);
void mr_items_close(mr_items *items);

mr_file_kind mr_items_kind(const mr_items *items);
const mr_stream *mr_items_stream(const mr_items *items);

/* Waits as mr_stream_fill does. The item's text lasts until the next call. */
mr_read_result mr_items_next(mr_items *items, int timeout_ms, mr_item *item, mr_error *err);
