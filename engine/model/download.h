/* One file over HTTP. It is written as "<path>.incomplete", which a broken connection or a later run
 * continues, and gets its name once it is whole. No message shows the address. */
#pragma once

#include "base/http.h"

#define MR_DOWNLOAD_ANY_SIZE UINT64_MAX

typedef struct {
    mr_http *http;
    const char *url, *token; /* the token may be NULL */
    const char *label;       /* for the progress bar */
    uint64_t bytes;          /* with MR_DOWNLOAD_ANY_SIZE, each try starts from the first byte */
    const char *hash;        /* in hexadecimal: SHA-256, or git's SHA-1 of a blob; may be NULL */
    /* Sees each reply before its body. It puts any status but 2xx into words, and may refuse those too. */
    bool (*check_reply)(void *context, int status, mr_error *err);
    void *context;
} mr_download;

/* The caller keeps other processes away from `path`. */
bool mr_download_run(const mr_download *download, const char *path, mr_error *err);

/* After failure number `n_failures` of a request: false to give up, or true once it is time to try again. */
bool mr_download_wait(const mr_http *http, int n_failures, int n_tries, const mr_error *err);
