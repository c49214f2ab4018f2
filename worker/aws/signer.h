/* AWS Signature Version 4, in a URL's query. It is arithmetic alone: the URL is never requested. */
#pragma once

#include "worker/aws/credentials.h"

/* A GET. Its path and query are already percent-encoded. */
typedef struct {
    const char *host, *path;
    const char *query; /* empty, or sorted parameters that come before "X-Amz-", each followed by & */
    const char *region, *service;
    const char *payload_hash; /* NULL for that of an empty body */
    int64_t unix_s;
    int life_s;
} mr_aws_request;

/* Appends the presigned URL. */
void mr_aws_presign(const mr_aws_request *request, const mr_aws_credentials *credentials, mr_buf *url);

#define MR_MSK_TOKEN_LIFE_S 900

/* What MSK takes as an OAUTHBEARER token: a presigned kafka-cluster:Connect, in base64url. Release with
 * free(). */
char *mr_aws_msk_token(const char *region, const mr_aws_credentials *credentials, int64_t unix_s);
