#include "base/suggest.h"

#include "base/alloc.h"

static int fold(char c) {
    if (c >= 'A' && c <= 'Z') return c - 'A' + 'a';
    return c == '_' ? '-' : c;
}

static bool same(char a, char b) {
    return fold(a) == fold(b);
}

size_t mr_edit_distance(mr_str a, mr_str b) {
    /* row[j] is the distance from a's first i bytes to b's first j; a swap looks two rows back. */
    size_t width = b.size + 1;
    size_t *rows = mr_alloc(3 * width, sizeof *rows);
    size_t *row = rows, *previous = rows + width, *earlier = rows + 2 * width;
    for (size_t j = 0; j < width; j++) row[j] = j;

    for (size_t i = 1; i <= a.size; i++) {
        size_t *spare = earlier;
        earlier = previous;
        previous = row;
        row = spare;
        row[0] = i;
        for (size_t j = 1; j < width; j++) {
            size_t changed = previous[j - 1] + !same(a.data[i - 1], b.data[j - 1]);
            size_t added_or_dropped = MR_MIN(previous[j], row[j - 1]) + 1;
            row[j] = MR_MIN(changed, added_or_dropped);
            if (i > 1 && j > 1 && same(a.data[i - 1], b.data[j - 2]) && same(a.data[i - 2], b.data[j - 1])) {
                row[j] = MR_MIN(row[j], earlier[j - 2] + 1);
            }
        }
    }
    size_t distance = row[b.size];
    free(rows);
    return distance;
}

void mr_suggest(mr_suggestion *suggestion, const char *name) {
    mr_str known = mr_str_of(name), typed = suggestion->typed;
    size_t allowed = known.size / 3; /* any more, and it is another word */
    if (typed.size > known.size + allowed) return;

    size_t distance = mr_edit_distance(typed, known);
    /* The start of a name, as "temp" is of "temperature", is a last resort. */
    if (distance > allowed) {
        bool is_start = typed.size >= 3 && distance + typed.size == known.size &&
                        mr_edit_distance(typed, (mr_str){name, typed.size}) == 0;
        if (!is_start) return;
    }
    if (suggestion->best && distance >= suggestion->distance) return;
    suggestion->best = name;
    suggestion->distance = distance;
}
