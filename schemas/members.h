/* A JSON object taken apart one level deep: a jansson object from each name to the JSON text of its value.
 * Values are moved about without being parsed, so numbers keep their digits, and whoever reads the joined
 * text finds what is wrong with them. */
#pragma once

#include "schemas/json.h"

/* Fails with MR_BAD_JOB if `text` is not one object, or has a name twice. */
json_t *mr_members_split(mr_str text, mr_error *err);
void mr_members_join(mr_buf *out, json_t *members);

/* Absent if there is no such member, or it is null. */
mr_str mr_members_get(const json_t *members, const char *name);
void mr_members_set(json_t *members, const char *name, mr_str json);
void mr_members_set_text(json_t *members, const char *name, mr_str text);
void mr_members_set_object(json_t *members, const char *name, json_t *inner);

/* Parses a member's JSON text. */
json_t *mr_members_parse(mr_str json, mr_error *err);

/* Appends what a table would show of it: a string's own text, nothing for null, and else the JSON. */
bool mr_members_show(mr_buf *out, mr_str json, mr_error *err);
