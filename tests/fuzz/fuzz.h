/* What a fuzz target, fuzz_NAME.c, includes. scripts/fuzz runs it under libFuzzer. In every other build it is
 * a quick test, in which replay.c gives it its seeds and some mutations of them. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buf.h"

/* The target defines both. This one tries an input, and returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
/* This one calls `add` with each input worth starting from, at best made by our own writers. */
void fuzz_seeds(void (*add)(mr_str input));

/* For what must hold whatever the input. */
#define fuzz_check(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

static inline _Noreturn void fuzz_fail(const char *file, int line, const char *condition) {
    (void)fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}
