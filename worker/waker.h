/* Lets the Kafka thread sleep until the consumer, the engine or a signal has news for it. */
#pragma once

#include "base/error.h"

typedef struct mr_waker mr_waker;

mr_waker *mr_waker_create(mr_error *err);
void mr_waker_destroy(mr_waker *waker);

/* Takes an mr_waker. Safe on any thread, and in a signal handler. */
void mr_waker_wake(void *waker);

/* Returns after `timeout_ms`, once woken since the last wait, or when `fd`, unless it is -1, can be read. */
void mr_waker_wait(mr_waker *waker, int fd, int timeout_ms);
