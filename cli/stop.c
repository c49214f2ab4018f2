#include "cli/stop.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/restart.h"

#define UNSETTLED (-1)

static mr_waker *_Atomic drain_waker;
static atomic_int drain_timeout_s, exit_status = MR_EXIT_OK;
static atomic_bool is_stopping;

static _Noreturn void end_now(int number) {
    static const char message[] =
        "millrace: stopped without its last commit: the next worker will answer those jobs\n";
    (void)number;
    if (exit_status != UNSETTLED) _exit(exit_status);
    ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    (void)written;
    _exit(MR_EXIT_FAILED);
}

static void on_stop(int number) {
    int cause = errno;
    mr_waker *waker = drain_waker;
    if (!waker || atomic_exchange(&is_stopping, true)) end_now(number);
    mr_restart_disarm();
    alarm((unsigned)drain_timeout_s); /* no call to a broker can hold the process past it */
    mr_waker_wake(waker);
    errno = cause;
}

void mr_stop_install(void) {
    struct sigaction action = {.sa_handler = on_stop, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    action.sa_handler = end_now;
    sigaction(SIGALRM, &action, NULL);
}

const atomic_bool *mr_stop_allow_drain(mr_waker *waker, int timeout_s) {
    drain_timeout_s = timeout_s;
    exit_status = UNSETTLED;
    drain_waker = waker;
    return &is_stopping;
}

void mr_stop_settle(int status) {
    exit_status = status;
    drain_waker = NULL;
}
