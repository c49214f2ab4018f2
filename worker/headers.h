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
#define MR_HEADER_NAME                                                                                       \
    "millrace.name" /* for a job with no id, in place of its line or its place in Kafka                      \
                     */
/* A row that could not be made a job: an error's code, a space and its message. The value has only its id and
 * metadata. */
#define MR_HEADER_FAULT "millrace.fault"
#define MR_HEADER_OPENAI "millrace.openai" /* a job from an OpenAI request: mr_openai_part_print */

/* The number that `text` spells in up to 18 digits, or -1. */
int64_t mr_decimal(mr_str text);

/* `headers` may be NULL. The text is absent, and the number -1, where there is no such header. */
mr_str mr_header_text(const rd_kafka_headers_t *headers, const char *name);
int64_t mr_header_number(const rd_kafka_headers_t *headers, const char *name);

void mr_header_add_number(rd_kafka_headers_t *headers, const char *name, int64_t number);

/* True, with `fault` filled, if there is such a header. */
bool mr_header_fault(const rd_kafka_headers_t *headers, mr_error *fault);
void mr_header_add_fault(rd_kafka_headers_t *headers, const mr_error *fault);

/* New headers with only those that place a result in its batch. */
rd_kafka_headers_t *mr_headers_of_batch(const rd_kafka_headers_t *headers);
