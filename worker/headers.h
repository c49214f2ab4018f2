/* The Kafka headers that tie a job, and so its result, to a batch. Numbers are in decimal. */
#pragma once

#include <stdint.h>

#include <librdkafka/rdkafka.h>

#include "base/buf.h"

#define MR_HEADER_BATCH "millrace.batch"
#define MR_HEADER_ROW "millrace.row"   /* the job's place in its batch, from 0 */
#define MR_HEADER_LINE "millrace.line" /* its line in the file, from 1 */
/* The size of a job that no record could hold. The value is only the job's beginning. */
#define MR_HEADER_OVERSIZE "millrace.oversize"
#define MR_HEADER_ATTEMPT "millrace.attempt" /* how many times redrive has sent the job back */
#define MR_HEADER_NAME "millrace.name"       /* the name that a redriven job was first given */

/* The number that `text` spells in up to 18 digits, or -1. */
int64_t mr_decimal(mr_str text);

/* `headers` may be NULL. The text is absent, and the number -1, where there is no such header. */
mr_str mr_header_text(const rd_kafka_headers_t *headers, const char *name);
int64_t mr_header_number(const rd_kafka_headers_t *headers, const char *name);

void mr_header_add_number(rd_kafka_headers_t *headers, const char *name, int64_t number);

/* New headers with only the batch, the row, the line and the attempt. */
rd_kafka_headers_t *mr_headers_of_batch(const rd_kafka_headers_t *headers);
