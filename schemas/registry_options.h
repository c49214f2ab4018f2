#pragma once

#include "base/http.h"

/* How to reach a schema registry. Each may be NULL. */
typedef struct {
    const char *urls;          /* of its servers, with commas between them; NULL if there is no registry */
    const char *user_password; /* "user:password" */
    const char *bearer_token;
    const char *logical_cluster, *identity_pool; /* which Confluent Cloud wants with a token */
    mr_http_tls tls;
} mr_registry_options;
