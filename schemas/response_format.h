/* A job's response_format, in OpenAI's shape, and the schema that it comes to:
 *
 *     {"type": "text"}                                            none
 *     {"type": "json_object"}                                     {"type":"object"}
 *     {"type": "json_schema", "json_schema": {"schema": S, ...}}  S
 *
 * The schema stays text all the way, so its keys keep their order and its numbers their digits. */
#pragma once

#include "base/buf.h"

/* `text` is a JSON object, or absent. `schema` gets a copy of its own, or stays absent. */
bool mr_response_format_read(mr_str text, mr_str *schema, mr_error *err);

/* Appends the response_format that comes to this schema. Fails unless that is one object. */
bool mr_response_format_write(mr_str schema, mr_buf *out, mr_error *err);
