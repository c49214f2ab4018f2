/* Arrays of structs whose first member is their name, a C string. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Fails if two have one name. `what` is their plural, for the message. */
bool mr_names_sort(void *items, size_t count, size_t item_bytes, const char *what, mr_error *err);

/* In a sorted array. NULL if absent. */
const void *mr_names_find(const void *items, size_t count, size_t item_bytes, const char *name);
