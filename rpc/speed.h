/* How fast a machine computes layers, for sharing them out. */
#pragma once

#include "base/pool.h"
#include "kernels/kernels.h"

/* Multiply-adds a second in a matrix product on all threads, measured in a few hundredths of a second.
 * Noise would move a layer at each start, and its weights with it. So the figure is noted in `folder`, which
 * may be NULL, and stands until a measurement is clearly faster, or far slower. */
uint64_t mr_speed_measure(const mr_kernels *kernels, mr_pool *pool, const char *folder);
bool mr_speed_note_stands(double noted, double measured);
