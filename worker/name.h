/* Names of topics, batches and workers. */
#pragma once

#include "base/buf.h"

/* Holds a name to Kafka's rule for topics, which makes it safe in a key, an id, a log and a shell. `what`
 * is for the message: "a batch's name". */
bool mr_name_check(const char *name, const char *what, mr_error *err);

/* The same for bytes from Kafka, which may be absent. If they are a name, `copy` gets them and a NUL. */
typedef char mr_name[MR_MAX_NAME_BYTES + 1];
bool mr_name_read(mr_str bytes, mr_name copy);

/* "<stem>-" and 12 random hexadecimal digits. Release with free(). */
char *mr_name_unique(const char *stem);
