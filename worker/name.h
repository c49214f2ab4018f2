/* Names of topics, batches and workers. */
#pragma once

#include "base/buf.h"

/* Holds a name to Kafka's rule for topics, which makes it safe in a key, an id, a log and a shell. `what`
 * is for the message: "a batch's name". */
bool mr_name_check(const char *name, const char *what, mr_error *err);
bool mr_name_is_valid(mr_str name);

/* "<stem>-" and 12 random hexadecimal digits. Release with free(). */
char *mr_name_unique(const char *stem);
