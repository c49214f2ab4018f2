#include "worker/waker.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"

struct mr_waker {
    int fd;
};

mr_waker *mr_waker_create(mr_error *err) {
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) {
        mr_error_set(err, MR_SYSTEM, "cannot make an eventfd: %s", strerror(errno));
        return NULL;
    }
    mr_waker *waker = mr_alloc(1, sizeof *waker);
    waker->fd = fd;
    return waker;
}

void mr_waker_destroy(mr_waker *waker) {
    if (!waker) return;
    close(waker->fd);
    free(waker);
}

void mr_waker_wake(void *waker) {
    (void)eventfd_write(((const mr_waker *)waker)->fd, 1);
}

void mr_waker_wait(mr_waker *waker, int fd, int timeout_ms) {
    struct pollfd watched[] = {{.fd = waker->fd, .events = POLLIN}, {.fd = fd, .events = POLLIN}};
    eventfd_t count = 0;
    if (poll(watched, MR_COUNT(watched), timeout_ms) > 0 && watched[0].revents) {
        (void)eventfd_read(waker->fd, &count);
    }
}
