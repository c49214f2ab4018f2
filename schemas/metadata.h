/* A user's metadata, in its two shapes:
 *
 *     text    {"table":"reviews","row":17,"tags":["a"]}
 *     Avro    metadata            {"table": "reviews", "row": "17", "tags": "[\"a\"]"}
 *             metadata_json_keys  ["row", "tags"]
 *
 * The Avro shape is a plain map of strings to those who want no more, and loses nothing. Numbers are
 * never converted, so they keep their digits. The text is canonical: it has no white space between
 * tokens, and its own keys and strings are escaped one way, so a trip through Avro leaves it the same. */
#pragma once

#include "schemas/json.h"

/* Checks the JSON that a user wrote, and returns its canonical text as a string. */
json_t *mr_metadata_from_json(const mr_json_span *span, mr_error *err);

/* Whether a record's field of this name is held as canonical text: the metadata, and a job's
 * chat_template_kwargs and response_format, which are that same text in Avro. */
bool mr_metadata_is_text(const char *field);

/* Each changes the shape of those fields, in place. In someone's own schema, they may be any map or record,
 * or JSON in a string. One that fails is left null. */
bool mr_metadata_from_avro(json_t *record, mr_error *err);
void mr_metadata_to_avro(json_t *record);
