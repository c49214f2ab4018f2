/* JSON numbers within bounds, read a byte at a time. A byte is taken only if some number in the range
 * begins so. Values are fixed-point, with 15 decimal places, which is all that an answer may have. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

typedef __int128 mr_fixed;

typedef struct {
    mr_fixed min, max; /* empty if min > max */
    bool is_integer;
    bool takes_exponent; /* only with no bounds */
} mr_number_range;

/* From a schema whose minimum, maximum, exclusiveMinimum and exclusiveMaximum are numbers or absent. */
mr_number_range mr_number_range_of(const json_t *schema, bool is_integer);

/* Starts as {0}. */
typedef struct {
    mr_fixed magnitude;
    int64_t unit; /* of the last digit */
    uint8_t phase;
    bool is_negative;
} mr_number;

/* After false, `number` is of no use. */
bool mr_number_step(mr_number *number, const mr_number_range *range, uint8_t byte);
bool mr_number_is_whole(const mr_number *number, const mr_number_range *range);
