/* HTTP and HTTPS requests, over libcurl, which takes its proxy from the environment. Errors name the host
 * alone, since a URL may hold a password or a signature. One thread at a time uses a client. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* Keeps connections open between requests. */
typedef struct mr_http mr_http;

mr_http *mr_http_create(void);
void mr_http_destroy(mr_http *http);

typedef struct {
    const char *url;
    const char *bearer_token; /* sent only to the scheme, host and port of `url`; may be NULL */
    uint64_t from_byte;       /* asks for the rest from here; a status of 200 means that all of it came */

    /* Redirects are followed, up to a reply that has this header. May be NULL. */
    const char *final_header;

    /* Takes the body of a 2xx reply, in pieces; false ends the request with its error. NULL asks with HEAD.
     */
    bool (*on_body)(void *context, int status, mr_str bytes, mr_error *err);
    void *context;
} mr_http_request;

/* True if a whole reply came, whatever its status. Fails with MR_UNAVAILABLE where trying again may work. */
bool mr_http_send(mr_http *http, const mr_http_request *request, int *status, mr_error *err);

/* A header of the last reply, or NULL. Valid until the next request. */
const char *mr_http_header(const mr_http *http, const char *name);

/* Whether trying again may get another status. */
bool mr_http_status_is_temporary(int status);

/* Appends `text`, percent-encoded so that it is one segment of a path. */
void mr_http_add_segment(mr_buf *url, mr_str text);
