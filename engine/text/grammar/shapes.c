#include "engine/text/grammar/shapes.h"

#include <string.h>

#include "base/alloc.h"

static bool is_possible(const mr_shapes *shapes, int32_t index) {
    return index != MR_NO_SHAPE && shapes->all[index].is_possible;
}

static uint32_t most_items(const mr_shapes *shapes, const mr_shape *array) {
    int32_t count = 0;
    while (count < array->n_members && is_possible(shapes, array->members[count].shape)) count++;
    if (count == array->n_members && is_possible(shapes, array->rest)) return array->max;
    return MR_MIN(array->max, (uint32_t)count);
}

/* Going by the shapes that are known so far to have one. */
static bool has_value(const mr_shapes *shapes, const mr_shape *shape) {
    switch (shape->kind) {
    case MR_SHAPE_UNION:
        for (int32_t i = 0; i < shape->n_members; i++) {
            if (is_possible(shapes, shape->members[i].shape)) return true;
        }
        return false;
    case MR_SHAPE_OBJECT:
        for (int32_t i = 0; i < shape->n_members; i++) {
            if (shape->members[i].is_required && !is_possible(shapes, shape->members[i].shape)) return false;
        }
        return true;
    case MR_SHAPE_LITERALS: return shape->n_literals > 0;
    case MR_SHAPE_NUMBER: return shape->range.min <= shape->range.max;
    case MR_SHAPE_ARRAY: return shape->min <= most_items(shapes, shape);
    default: return shape->min <= shape->max;
    }
}

static void find_possible(mr_shapes *shapes) {
    for (bool found = true; found;) {
        found = false;
        for (size_t i = shapes->count; i-- > 0;) {
            mr_shape *shape = &shapes->all[i];
            if (!shape->is_possible && has_value(shapes, shape)) found = shape->is_possible = true;
        }
    }
}

/* `seen_by` and `pending` are scratch, with a place for each shape. */
static bool flatten(mr_shapes *shapes, int32_t index, int32_t *seen_by, int32_t *pending, mr_error *err) {
    mr_member leaves[MR_MAX_SCHEMA_ALTERNATIVES];
    int32_t n_leaves = 0, n_pending = 0;
    pending[n_pending++] = index;
    seen_by[index] = index + 1;
    for (int32_t next = 0; next < n_pending; next++) {
        const mr_shape *shape = &shapes->all[pending[next]];
        if (shape->kind != MR_SHAPE_UNION) {
            if (n_leaves == MR_MAX_SCHEMA_ALTERNATIVES) {
                return mr_fail(err, MR_BAD_JOB,
                               "anyOf gives one value over %d alternatives: use fewer, or an enum",
                               MR_MAX_SCHEMA_ALTERNATIVES);
            }
            leaves[n_leaves++] = (mr_member){.shape = pending[next]};
            continue;
        }
        for (int32_t i = 0; i < shape->n_members; i++) {
            int32_t member = shape->members[i].shape;
            if (seen_by[member] == index + 1 || !is_possible(shapes, member)) continue;
            seen_by[member] = index + 1;
            pending[n_pending++] = member;
        }
    }
    mr_shape *shape = &shapes->all[index];
    shape->members = mr_realloc(shape->members, (size_t)n_leaves + 1, sizeof *leaves);
    shape->n_members = n_leaves;
    memcpy(shape->members, leaves, (size_t)n_leaves * sizeof *leaves);
    return true;
}

static void settle_object(const mr_shapes *shapes, mr_shape *object) {
    object->max = 0;
    for (int32_t i = object->n_members - 1, next = object->n_members; i >= 0; i--) {
        if (object->members[i].is_required) next = i;
        object->members[i].next_required = next;
        if (!object->max && is_possible(shapes, object->members[i].shape)) object->max = (uint32_t)i + 1;
    }
    if (!is_possible(shapes, object->rest)) object->rest = MR_NO_SHAPE;
}

static int compare_literals(const void *left, const void *right) {
    mr_str a = ((const mr_literal *)left)->text, b = ((const mr_literal *)right)->text;
    return strcmp(a.data, b.data); /* JSON escapes a NUL */
}

static void sort_literals(mr_shape *shape) {
    if (shape->n_literals == 0) return;
    qsort(shape->literals, (size_t)shape->n_literals, sizeof(mr_literal), compare_literals);
    int32_t kept = 1;
    for (int32_t i = 1; i < shape->n_literals; i++) {
        if (mr_str_equal(shape->literals[i].text, shape->literals[kept - 1].text)) {
            mr_str_free(&shape->literals[i].text);
        } else {
            shape->literals[kept++] = shape->literals[i];
        }
    }
    shape->n_literals = kept;
}

bool mr_shapes_settle(mr_shapes *shapes, mr_error *err) {
    find_possible(shapes);
    if (!is_possible(shapes, 0)) {
        return mr_fail(err, MR_BAD_JOB,
                       "no answer can match the schema: look for bounds that cross or pass 10^15, an enum of "
                       "the wrong type, or a "
                       "required key that holds itself");
    }
    int32_t *scratch = mr_alloc(2 * shapes->count, sizeof *scratch);
    bool ok = true;
    for (size_t i = shapes->count; ok && i-- > 0;) {
        mr_shape *shape = &shapes->all[i];
        sort_literals(shape);
        if (shape->kind == MR_SHAPE_ARRAY) shape->max = most_items(shapes, shape);
        if (shape->kind == MR_SHAPE_OBJECT) settle_object(shapes, shape);
        if (shape->kind == MR_SHAPE_UNION)
            ok = flatten(shapes, (int32_t)i, scratch, scratch + shapes->count, err);
    }
    free(scratch);
    return ok;
}

void mr_shapes_free(mr_shapes *shapes) {
    for (size_t i = 0; i < shapes->count; i++) {
        mr_shape *shape = &shapes->all[i];
        for (int32_t j = 0; j < shape->n_literals; j++) mr_str_free(&shape->literals[j].text);
        free(shape->literals);
        free(shape->members);
    }
    free(shapes->all);
    *shapes = (mr_shapes){0};
}
