/* The records of an Avro container file, each as a JSON object. A block that is corrupt is one item with a
 * fault, and reading goes on at the next block. */
#pragma once

#include "schemas/avro_container.h"
#include "schemas/avro_reader.h"
#include "worker/client/input/item.h"

/* Starts as {.are_rows = ...}, and then mr_avro_read_header fills its container. */
typedef struct {
    bool are_rows; /* of a table, and not jobs */
    mr_avro_container container;
    bool is_skipping; /* to the next marker */
    mr_buf block, json;
    mr_avro_records records; /* what is left of the block */
    int64_t n_left;
} mr_avro_items;

/* The item's text lasts until the next call. */
bool mr_avro_items_next(mr_avro_items *items, mr_cursor *at, mr_item *item);
void mr_avro_items_free(mr_avro_items *items);
