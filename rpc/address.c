#include "rpc/address.h"

#include <ctype.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "base/alloc.h"

#define PATH_PREFIX "unix:"
enum { HOST_BYTES = 253, PATH_BYTES = sizeof((struct sockaddr_un){0}).sun_path - 1, LAST_PORT = 65535 };

static mr_address make(const char *host, int port, bool is_path) {
    mr_address address = {.port = port, .is_path = is_path};
    (void)snprintf(address.host, sizeof address.host, "%.*s", HOST_BYTES, host);
    const char *format = is_path ? PATH_PREFIX "%.*s" : strchr(host, ':') ? "[%.*s]:%hu" : "%.*s:%hu";
    (void)snprintf(address.name, sizeof address.name, format, HOST_BYTES, host, port);
    return address;
}

/* Cuts `text` down to the host. NULL if it is no address. */
static const char *split_port(char *text, int *port) {
    char *host = text, *rest = strchr(text, ':');
    if (text[0] == '[') {
        if (!(rest = strchr(++host, ']'))) return NULL;
        *rest++ = '\0';
    } else if (rest != strrchr(text, ':')) {
        rest = NULL; /* IPv6, with no port */
    }
    if (rest && *rest) {
        char *end = NULL;
        long number = strtol(rest + 1, &end, 10);
        if (*rest != ':' || !isdigit((unsigned char)rest[1]) || *end || number > LAST_PORT) return NULL;
        *port = (int)number;
        *rest = '\0';
    }
    return *host && strlen(host) <= HOST_BYTES && !strpbrk(host, "/ \t") ? host : NULL;
}

bool mr_address_parse(mr_str text, int port, mr_address *address, mr_error *err) {
    while (text.size && isspace((unsigned char)text.data[0])) text = (mr_str){text.data + 1, text.size - 1};
    while (text.size && isspace((unsigned char)text.data[text.size - 1])) text.size--;
    char *copy = (char *)mr_str_copy(text).data;
    const bool has_prefix = strncmp(copy, PATH_PREFIX, strlen(PATH_PREFIX)) == 0;
    const bool is_path = has_prefix || copy[0] == '/';
    const char *host = is_path ? copy + (has_prefix ? strlen(PATH_PREFIX) : 0) : split_port(copy, &port);
    const bool ok = host && *host && (!is_path || strlen(host) <= PATH_BYTES);
    if (ok) *address = make(host, port, is_path);
    free(copy);
    return ok || mr_fail(err, MR_BAD_USAGE,
                         "\"%.*s\" is no peer's address: give HOST:PORT, or unix:PATH of up to %d bytes",
                         (int)MR_MIN(text.size, MR_MAX_ADDRESS_BYTES), text.data, PATH_BYTES);
}

bool mr_address_parse_list(const char *text, mr_address *addresses, int *count, mr_error *err) {
    for (*count = 0;; text++) {
        const mr_str item = {text, strcspn(text, ",")};
        if (*count == MR_MAX_STAGES - 1)
            return mr_fail(err, MR_BAD_USAGE, "--rpc names more than %d peers", MR_MAX_STAGES - 1);
        mr_address *next = &addresses[(*count)++];
        if (!mr_address_parse(item, MR_DEFAULT_PEER_PORT, next, err)) return mr_fail_in(err, "--rpc");
        for (const mr_address *earlier = addresses; earlier < next; earlier++) {
            if (strcmp(earlier->name, next->name) == 0)
                return mr_fail(err, MR_BAD_USAGE, "--rpc names %s twice: a peer is one stage", next->name);
        }
        text += item.size;
        if (!*text) return true;
    }
}

int mr_address_resolve(const mr_address *address, mr_endpoint *endpoints, int capacity, mr_error *err) {
    if (address->is_path) {
        struct sockaddr_un path = {.sun_family = AF_UNIX};
        memcpy(path.sun_path, address->host, strlen(address->host));
        memcpy(&endpoints->storage, &path, endpoints->size = sizeof path);
        return 1;
    }
    char *port = mr_sprintf("%d", address->port);
    struct addrinfo *all = NULL;
    int cause = getaddrinfo(address->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all),
        count = 0;
    free(port);
    if (cause) {
        mr_error_set(err, MR_UNAVAILABLE, "cannot find the host %s: %s", address->host, gai_strerror(cause));
        return 0;
    }
    for (const struct addrinfo *each = all; each && count < capacity; each = each->ai_next, count++)
        memcpy(&endpoints[count].storage, each->ai_addr, endpoints[count].size = each->ai_addrlen);
    freeaddrinfo(all);
    return count;
}

mr_address mr_endpoint_address(const mr_endpoint *endpoint) {
    if (endpoint->storage.ss_family == AF_UNIX)
        return make(((const struct sockaddr_un *)&endpoint->storage)->sun_path, 0, true);
    char host[HOST_BYTES + 1] = "", port[sizeof "65535"] = "";
    (void)getnameinfo((const struct sockaddr *)&endpoint->storage, endpoint->size, host, sizeof host, port,
                      sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    return make(host, (int)strtol(port, NULL, 10), false);
}

bool mr_endpoint_is_local(const mr_endpoint *endpoint) {
    const void *any = &endpoint->storage;
    switch (endpoint->storage.ss_family) {
    case AF_INET: return ntohl(((const struct sockaddr_in *)any)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    case AF_INET6: return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)any)->sin6_addr);
    default: return endpoint->storage.ss_family == AF_UNIX;
    }
}
