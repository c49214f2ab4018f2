#include "rpc/listener.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

/* The file of a Unix socket outlives a peer that is killed. */
static void remove_if_dead(const char *path, const mr_endpoint *endpoint) {
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISSOCK(status.st_mode)) return;
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return;
    if (connect(fd, (const struct sockaddr *)&endpoint->storage, endpoint->size) != 0 &&
        errno == ECONNREFUSED)
        (void)unlink(path);
    close(fd);
}

int mr_listen(mr_address *address, bool may_be_public, mr_error *err) {
    mr_endpoint endpoint;
    if (!mr_address_resolve(address, &endpoint, 1, err)) return -1;
    if (!may_be_public && !mr_endpoint_is_local(&endpoint)) {
        mr_error_set(
            err, MR_BAD_USAGE,
            "other machines could reach %s: give --rpc-key-file, or --insecure to let any of them use "
            "this peer and read its traffic",
            address->name);
        return -1;
    }
    if (address->is_path) remove_if_dead(address->host, &endpoint);
    struct sockaddr *raw = (struct sockaddr *)&endpoint.storage;
    const int fd = socket(raw->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, raw, endpoint.size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, raw, &endpoint.size) == 0) {
        *address = mr_endpoint_address(&endpoint);
        return fd;
    }
    mr_file_fail(err, "listen on", address->name);
    if (fd >= 0) close(fd);
    return -1;
}
