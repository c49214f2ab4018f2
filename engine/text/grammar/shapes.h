/* A compiled schema: a graph of the shapes that a value can take. It may have cycles, and never changes.
 *
 *     {"type": ["array", "null"], "items": {"$ref": "#"}}     0: union of 1 and 2
 *                                                             1: literals: null
 *                                                             2: array whose rest is 0
 *
 * Wherever a value goes there is a union, and shape 0 is the whole answer's. A union's members are no unions,
 * and each has a value, so a matcher that follows the graph meets no dead end. */
#pragma once

#include "base/buf.h"
#include "engine/text/grammar/number.h"
#include "engine/text/grammar/strings.h"

#define MR_NO_SHAPE (-1)

typedef enum {
    MR_SHAPE_UNION,
    MR_SHAPE_LITERALS,
    MR_SHAPE_STRING,
    MR_SHAPE_FORMAT,
    MR_SHAPE_NUMBER,
    MR_SHAPE_ARRAY,
    MR_SHAPE_OBJECT,
} mr_shape_kind;

typedef struct {
    int32_t shape;
    int32_t next_required; /* in an object: the first from this one on that must come, or n_members */
    bool is_required;
} mr_member;

/* A value or a key, as JSON. */
typedef struct {
    mr_str text;
    int32_t member; /* a key's */
} mr_literal;

typedef struct {
    mr_shape_kind kind;
    bool is_possible;   /* some value has this shape */
    mr_member *members; /* a union's alternatives, an array's first items or an object's properties */
    int32_t n_members;
    int32_t rest;         /* further items or properties, or MR_NO_SHAPE */
    mr_literal *literals; /* the values, or an object's keys; distinct, and in the order of their bytes */
    int32_t n_literals;
    uint32_t min, max; /* characters or items; in an object, max is past the last property that can come */
    const char *layout;
    mr_number_range range;
} mr_shape;

typedef struct {
    mr_shape *all;
    size_t count, capacity;
} mr_shapes;

/* For a graph as it was read, whose unions may hold unions and what is impossible: makes the above hold. */
bool mr_shapes_settle(mr_shapes *shapes, mr_error *err);

void mr_shapes_free(mr_shapes *shapes);
