/* A flag's value, from its text. */
#pragma once

#include "cli/flags.h"

/* Stores `text` in `values`, the group's struct. A list must have room for it. The error is what
 * follows the flag's name in a sentence: "takes a whole number from 1 to 8, not ...". */
bool mr_flag_store(const mr_flag *flag, void *values, const char *text, mr_error *err);
