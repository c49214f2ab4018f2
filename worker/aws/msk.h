/* IAM authentication to Amazon MSK. The credentials come from the environment, so they are the whole
 * process's, and all its Kafka clients share them. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/buf.h"

/* The region in the name of an MSK broker, such as "b-1.demo.abc123.c2.kafka.eu-west-1.amazonaws.com:9098".
 * Absent if `brokers` has none. */
mr_str mr_msk_region_of(const char *brokers);

/* Finds the region and the first credentials, trying for `timeout_ms`. Call it before any client is made. */
bool mr_msk_start(const char *brokers, int timeout_ms, mr_error *err);

/* A client made from `conf`, or from a copy of it, gets a new token before its last expires, on a thread of
 * its own: its owner has nothing to do, and need not poll it. */
void mr_msk_configure(rd_kafka_conf_t *conf);
