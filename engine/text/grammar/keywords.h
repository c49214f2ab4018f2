/* What the keywords of one schema say, apart from the schemas within it. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/* Bits of a set of JSON's types. A number is an integer or a fraction. */
enum {
    MR_TYPE_NULL = 1,
    MR_TYPE_BOOLEAN = 2,
    MR_TYPE_INTEGER = 4,
    MR_TYPE_FRACTION = 8,
    MR_TYPE_STRING = 16,
    MR_TYPE_ARRAY = 32,
    MR_TYPE_OBJECT = 64,
    MR_TYPE_NUMBER = MR_TYPE_INTEGER | MR_TYPE_FRACTION,
    MR_TYPE_ANY = 127,
};

/* Fails, naming the keyword, unless each can be enforced and holds the right kind of value. *types gets
 * those that `type` allows or, without it, those that the other keywords are about. */
bool mr_keywords_check(json_t *schema, unsigned *types, mr_error *err);

unsigned mr_type_of(const json_t *value);
/* 0 unless it is a string that names one. */
unsigned mr_type_named(const json_t *name);

/* What a $ref points to, or NULL. */
json_t *mr_follow_ref(json_t *root, const char *ref);

/* A value as compact JSON, for the caller to free. */
mr_str mr_literal_text(const json_t *value);
