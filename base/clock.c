#include "base/clock.h"

#include <time.h>

enum { NS_PER_MS = 1000000, NS_PER_S = 1000000000 };

static int64_t read_ns(clockid_t clock) {
    struct timespec now = {0};
    (void)clock_gettime(clock, &now); /* fails only for a clock that does not exist */
    return (int64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t mr_clock_ns(void) {
    return read_ns(CLOCK_MONOTONIC);
}

int64_t mr_clock_ms(void) {
    return mr_clock_ns() / NS_PER_MS;
}

int64_t mr_clock_unix_ms(void) {
    return read_ns(CLOCK_REALTIME) / NS_PER_MS;
}

void mr_sleep_ms(int ms) {
    nanosleep(&(struct timespec){ms / 1000, (long)(ms % 1000) * NS_PER_MS}, NULL);
}
