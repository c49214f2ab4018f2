/* "Did you mean ...?": the known name that is nearest to a mistyped one.
 *
 *     mr_suggestion near = {.typed = mr_str_of("max_token")};
 *     for (size_t i = 0; i < n_names; i++) mr_suggest(&near, names[i]);
 *     if (near.best) ...
 */
#pragma once

#include "base/buf.h"

typedef struct {
    mr_str typed;
    const char *best; /* NULL while no name is near enough to be a slip; the first of equals */
    size_t distance;
} mr_suggestion;

/* Offers `name`, which must outlive the suggestion. The time taken does not grow with `typed`. */
void mr_suggest(mr_suggestion *suggestion, const char *name);

/* How many bytes must be added, dropped, changed or swapped with a neighbour to turn `a` into `b`.
 * ASCII letter case is ignored, and '-' equals '_'. Takes a.size * b.size steps. */
size_t mr_edit_distance(mr_str a, mr_str b);
