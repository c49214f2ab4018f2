#pragma once

#include <stdint.h>

#include "base/buf.h"

/* Reads an RFC 3339 time, such as 2030-01-31T18:00:00.25+01:00, as milliseconds since 1970. A space may stand
 * for the T. False for anything else, a time with no zone included. */
bool mr_timestamp_parse(mr_str text, int64_t *unix_ms);
