/* A model's URL, taken apart into what may be shown and what may not. */
#pragma once

#include "base/buf.h"

#define MR_URL_DIGEST_DIGITS 40

typedef struct {
    char *whole;     /* secret: for requests alone */
    char *shown;     /* scheme, host, port and path */
    char *selection; /* secret: the query without the parameters that we know to sign a request */
    char *file_name; /* the path's last segment, made safe */
    bool has_query;
} mr_url_parts;

/* The URL of one part of a split model, counted from 0, or the URL itself for any other. No error quotes it.
 */
bool mr_url_parse(const char *url, int part, mr_url_parts *parts, mr_error *err);
void mr_url_parts_free(mr_url_parts *parts);

/* The start of the text's SHA-256 in hexadecimal, to release with free(). It gives no secret away. */
char *mr_url_digest(const char *text);
