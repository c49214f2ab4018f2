/* The objects of a JSON file, which are found and not parsed. Either each line is one, or they are told apart
 * by their brackets, as in an array or in what `jq .` prints. There, after one whose brackets or quotes do
 * not add up, reading goes on at the next line that starts an object and is indented no deeper. */
#pragma once

#include "worker/client/input/item.h"

/* Starts as {.by_line = ...}. Plain data: a copy can read ahead. */
typedef struct {
    bool by_line;
    bool is_skipping; /* what is left of a broken item */
    bool in_array, is_past_indent;
    size_t indent, broken_indent;
} mr_json_items;

/* The item's text is part of the cursor's. */
bool mr_json_items_next(mr_json_items *items, mr_cursor *at, mr_item *item);
