/* The settings of librdkafka and of the schema registry, as the user gave them with -X and -F, and the log of
 * the clients that use them. No value that could be a secret appears in an error or in the log. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/buf.h"
#include "schemas/registry_options.h"

/* Starts as {0}. Of two settings with one name, the later wins. */
typedef struct {
    char **pairs; /* a name, then its value */
    size_t count, capacity;
} mr_settings;

/* Adds "name=value". Refuses what librdkafka does not know, and what exactly-once delivery depends on.
 * Call these before any client is made. */
bool mr_settings_add(mr_settings *settings, mr_str setting, mr_error *err);
/* One setting a line, as in kcat's files. Blank lines, and lines that start with #, are passed over. */
bool mr_settings_add_file(mr_settings *settings, const char *path, mr_error *err);
void mr_settings_free(mr_settings *settings);

/* These point into the settings. NULL if no brokers are named. */
const char *mr_settings_brokers(const mr_settings *settings);
mr_registry_options mr_settings_registry(const mr_settings *settings);

/* Applies the user's settings over those in `conf`, and then the ones that are not theirs to change. */
void mr_settings_apply(const mr_settings *settings, rd_kafka_conf_t *conf);
