/* What SIGTERM and SIGINT do to a worker. Until it has jobs, either ends the process at once, with status 0.
 * After that, the first asks it to drain, and the second, or the end of the time for that, ends it wherever
 * it is, which loses nothing either. */
#pragma once

#include <stdatomic.h>

#include "worker/waker.h"

/* Call it early: a container's first process ignores the signals that it does not handle. */
void mr_stop_install(void);

/* From now on a signal sets the flag that this returns, and wakes the waker. */
const atomic_bool *mr_stop_allow_drain(mr_waker *waker, int timeout_s);

/* The worker has stopped, and the waker may go. If cleaning up runs out of time, it exits with `status`. */
void mr_stop_settle(int status);
