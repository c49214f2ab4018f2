#pragma once

#include <stdint.h>

/* For durations: never goes back. */
int64_t mr_clock_ns(void);
int64_t mr_clock_ms(void);

/* For timestamps: milliseconds since 1970. */
int64_t mr_clock_unix_ms(void);

/* May return early, when a signal arrives. */
void mr_sleep_ms(int ms);

static inline double mr_ns_to_ms(int64_t ns) {
    return (double)ns / 1e6;
}
