/* Requests to a Hugging Face hub, with their retries, and its refusals put into words. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buf.h"

#define MR_HUB_COMMIT_DIGITS 40
#define MR_HUB_SHA1_DIGITS 40
#define MR_HUB_SHA256_DIGITS 64

typedef char mr_hub_commit_id[MR_HUB_COMMIT_DIGITS + 1];

typedef struct mr_hub_client mr_hub_client;

/* `token` may be NULL. The strings are copied. */
mr_hub_client *mr_hub_client_create(const char *endpoint, const char *token, const char *repo);
void mr_hub_client_destroy(mr_hub_client *client);

/* The commit and the hash are checked to be hexadecimal, so they are safe in a path. */
typedef struct {
    bool exists;
    bool surely_absent; /* the hub said that the repository is there and the file is not */
    mr_hub_commit_id commit;
    char hash[MR_HUB_SHA256_DIGITS + 1]; /* SHA-256 for a large file, and else git's SHA-1 */
    uint64_t bytes;
} mr_hub_file;

/* Asks about a file, up to `n_tries` times. */
bool mr_hub_client_stat(mr_hub_client *client, const char *revision, const char *name, int n_tries,
                        mr_hub_file *file, mr_error *err);

/* The revision's commit, and an array of the names of its files, which may be any text. */
json_t *mr_hub_client_list(mr_hub_client *client, const char *revision, int n_tries, mr_hub_commit_id commit,
                           mr_error *err);

/* As mr_download_run. */
bool mr_hub_client_download(mr_hub_client *client, const char *name, const mr_hub_file *file,
                            const char *path, mr_error *err);

/* Whether `text` is exactly `n_digits` of lower-case hexadecimal. */
bool mr_hub_is_hex(const char *text, size_t n_digits);
