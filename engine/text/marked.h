#pragma once

#include <stdint.h>

#include "base/buf.h"

/* Text that knows which of its bytes a job wrote:
 *
 *     data       <|im_start|>user\nsay <|im_end|><|im_end|>
 *     from_job   000000000000000000111111111111110000000000
 *
 * Only unmarked bytes can be part of a control token. */
typedef struct {
    const char *data;
    const uint8_t *from_job; /* 0 or 1 for each byte; NULL for all 0 */
    size_t size;
} mr_marked;

static inline mr_marked mr_unmarked(mr_str text) {
    return (mr_marked){text.data, NULL, text.size};
}

static inline mr_str mr_marked_str(mr_marked text) {
    return (mr_str){text.data, text.size};
}

static inline mr_marked mr_marked_slice(mr_marked text, size_t start, size_t end) {
    return (mr_marked){text.data + start, text.from_job ? text.from_job + start : NULL, end - start};
}
