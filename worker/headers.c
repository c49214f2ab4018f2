#include "worker/headers.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

#define MAX_DIGITS 18 /* that cannot overflow */

mr_str mr_header_text(const rd_kafka_headers_t *headers, const char *name) {
    const void *value = NULL;
    size_t size = 0;
    if (!headers || rd_kafka_header_get_last(headers, name, &value, &size)) return (mr_str){0};
    return (mr_str){value, size};
}

int64_t mr_decimal(mr_str text) {
    if (!text.data || text.size == 0 || text.size > MAX_DIGITS) return -1;
    int64_t number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9') return -1;
        number = number * 10 + (text.data[i] - '0');
    }
    return number;
}

int64_t mr_header_number(const rd_kafka_headers_t *headers, const char *name) {
    return mr_decimal(mr_header_text(headers, name));
}

void mr_header_add_number(rd_kafka_headers_t *headers, const char *name, int64_t number) {
    char text[24];
    rd_kafka_header_add(headers, name, -1, text, snprintf(text, sizeof text, "%" PRId64, number));
}

bool mr_header_fault(const rd_kafka_headers_t *headers, mr_error *fault) {
    mr_str text = mr_header_text(headers, MR_HEADER_FAULT);
    if (!text.data) return false;
    const char *space = memchr(text.data, ' ', text.size);
    size_t start = space ? (size_t)(space - text.data) + 1 : 0;
    bool is_too_long = space && mr_str_is((mr_str){text.data, start - 1}, mr_status_code(MR_JOB_TOO_LONG));
    mr_error_set(fault, is_too_long ? MR_JOB_TOO_LONG : MR_BAD_JOB, "%.*s",
                 (int)MR_MIN(text.size - start, MR_MAX_ERROR_BYTES), text.data + start);
    return true;
}

void mr_header_add_fault(rd_kafka_headers_t *headers, const mr_error *fault) {
    char *text = mr_sprintf("%s %s", mr_status_code(fault->status), fault->message);
    rd_kafka_header_add(headers, MR_HEADER_FAULT, -1, text, -1);
    free(text);
}

rd_kafka_headers_t *mr_headers_of_batch(const rd_kafka_headers_t *headers) {
    static const char *const names[] = {MR_HEADER_BATCH,   MR_HEADER_ROW,  MR_HEADER_LINE,
                                        MR_HEADER_ATTEMPT, MR_HEADER_NAME, MR_HEADER_OPENAI};
    rd_kafka_headers_t *kept = rd_kafka_headers_new(MR_COUNT(names));
    for (size_t i = 0; i < MR_COUNT(names); i++) {
        mr_str text = mr_header_text(headers, names[i]);
        if (!text.data || text.size > MR_MAX_NAME_BYTES) continue;
        rd_kafka_header_add(kept, names[i], -1, text.data, (ssize_t)text.size);
    }
    return kept;
}
