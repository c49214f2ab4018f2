#pragma once

#include "engine/text/jinja/value.h"

/* A copy of `items` in the order of their `keys`. Items with equal keys keep their order. */
mrj_items mrj_sort(mrj_run *run, mrj_items items, mrj_items keys, bool descending);
