/* A merge sort, since qsort is not stable, and leaks if a comparison ends the run. */
#include "engine/text/jinja/sort.h"

#include "base/alloc.h"

/* Merges each two neighbouring runs of `width` places. */
static void merge_runs(mrj_run *run, mrj_items keys, bool descending, size_t width, const size_t *from,
                       size_t *to) {
    mrj_charge(run, keys.count);
    for (size_t start = 0; start < keys.count; start += 2 * width) {
        size_t middle = MR_MIN(start + width, keys.count), end = MR_MIN(middle + width, keys.count);
        for (size_t left = start, right = middle, at = start; at < end; at++) {
            bool take_right = left == middle;
            if (left < middle && right < end) {
                int order = mrj_compare(run, keys.at[from[right]], keys.at[from[left]]);
                take_right = descending ? order > 0 : order < 0;
            }
            to[at] = from[take_right ? right++ : left++];
        }
    }
}

mrj_items mrj_sort(mrj_run *run, mrj_items items, mrj_items keys, bool descending) {
    size_t *places = mrj_alloc(run, items.count, sizeof *places);
    size_t *spare = mrj_alloc(run, items.count, sizeof *spare);
    for (size_t i = 0; i < items.count; i++) places[i] = i;
    for (size_t width = 1; width < items.count; width *= 2) {
        size_t *merged = spare;
        merge_runs(run, keys, descending, width, places, merged);
        spare = places;
        places = merged;
    }
    mrj_items sorted = {0};
    for (size_t i = 0; i < items.count; i++) mrj_push(run, &sorted, items.at[places[i]]);
    return sorted;
}
