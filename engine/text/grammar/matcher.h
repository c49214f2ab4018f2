/* Follows an answer through its shapes, a byte at a time. Under anyOf the bytes so far may have several
 * readings. Each is a frame for the value that it is in, with a link to the frame that waits for that value:
 *
 *     {"tags": ["re        waiting:   end <- object, after "tags" <- array, after one item
 *                          readings:  string, 2 characters in ------------^
 *
 * Both lists only grow with a step, so a walk over many tokens goes back to any earlier place for free. */
#pragma once

#include "engine/text/grammar/shapes.h"

typedef struct mr_frame mr_frame;

/* The readings after some bytes. A step from a place ends all that were made after it. */
typedef struct {
    size_t first, end, n_waiting;
} mr_place;

typedef struct {
    const mr_shapes *shapes;
    mr_frame *readings, *waiting;
    size_t readings_capacity, waiting_capacity;
    mr_place here; /* after the bytes of the answer so far */
} mr_matcher;

mr_matcher mr_matcher_start(const mr_shapes *shapes);
mr_matcher mr_matcher_copy(const mr_matcher *matcher);
void mr_matcher_free(mr_matcher *matcher);

/* False if no value goes on with `byte`. */
bool mr_matcher_step(mr_matcher *matcher, mr_place from, uint8_t byte, mr_place *to);

/* Makes `place` the one that is here, and ends all others. */
void mr_matcher_move(mr_matcher *matcher, mr_place place);

/* Whether the bytes so far are a value. */
bool mr_matcher_is_whole(const mr_matcher *matcher);

/* How many characters of any text may come next: 0 outside a string. *others gets the readings that take
 * only certain text. */
uint32_t mr_matcher_free_room(mr_matcher *matcher, mr_place *others);
