/* A whole record as JSON text. */
#pragma once

#include "schemas/reading.h"

/* An integer id is read as the string of its digits. */
void mr_json_read_record(mr_reading *reading, mr_str text);

void mr_json_write_record(mr_buf *out, json_t *fields);
