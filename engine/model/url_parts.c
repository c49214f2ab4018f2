#include "engine/model/url_parts.h"

#include <ctype.h>
#include <curl/curl.h>
#include <openssl/sha.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "engine/model/gguf.h"

enum { NAME_BYTES = 160 }; /* leaves room for ".incomplete" in any file system */

/* A name that ends in '=' is whole, and any other is a start. */
static const char signing[] =
    "X-Amz- X-Goog- X-Oss- response- x-id= "               /* S3 and its kin */
    "AWSAccessKeyId= GoogleAccessId= Expires= Signature= " /* their older form */
    "Key-Pair-Id= Policy= KeyName= "                       /* their CDNs */
    "sig= se= st= sp= sr= sv= ss= srt= spr= sip= si= skoid= sktid= skt= ske= sks= skv= " /* Azure */;
/* After a path such as /download, these may be what names the file. */
static const char signing_named_files[] = "token= access_token= download= ";

static bool is_listed(const char *parameter, const char *names) {
    for (const char *name = names; *name; name += strcspn(name, " ") + 1) {
        if (strncasecmp(parameter, name, strcspn(name, " ")) == 0) return true;
    }
    return false;
}

static bool names_gguf(const char *path) {
    const char *ending = strrchr(path, '.');
    return ending && strcasecmp(ending, ".gguf") == 0;
}

static char *select_from(const char *query, const char *path) {
    mr_buf kept = {0};
    mr_buf_add_text(&kept, "?");
    for (const char *at = query; *at;) {
        size_t size = strcspn(at, "&");
        bool signs = is_listed(at, signing) || (names_gguf(path) && is_listed(at, signing_named_files));
        if (!signs) mr_buf_printf(&kept, "%.*s&", (int)size, at);
        at += size + (at[size] == '&');
    }
    return kept.data;
}

static char *name_from(const char *path) {
    const char *slash = strrchr(path, '/'), *start = slash ? slash + 1 : path;
    size_t size = strlen(start);
    start += size - MR_MIN(size, NAME_BYTES);
    char *name = mr_strdup(names_gguf(start) ? start : "model.gguf");
    for (char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("-.", *at)) *at = '_';
    }
    return name;
}

/* Empty where the URL has no such part. */
static char *get(CURLU *url, CURLUPart part) {
    char *text = NULL;
    char *copy = mr_strdup(curl_url_get(url, part, &text, 0) == CURLUE_OK ? text : "");
    curl_free(text);
    return copy;
}

static void take_apart(CURLU *url, int part, mr_url_parts *parts) {
    static const CURLUPart secrets[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY,
                                        CURLUPART_FRAGMENT};
    char *given = get(url, CURLUPART_PATH), *path = mr_gguf_part_name(given, part),
         *query = get(url, CURLUPART_QUERY);
    if (strcmp(path, given) != 0) curl_url_set(url, CURLUPART_PATH, path, 0);
    parts->whole = get(url, CURLUPART_URL);
    for (size_t i = 0; i < MR_COUNT(secrets); i++) curl_url_set(url, secrets[i], NULL, 0);
    parts->shown = get(url, CURLUPART_URL);
    parts->selection = select_from(query, path);
    parts->file_name = name_from(path);
    parts->has_query = query[0] != '\0';
    free(query);
    free(path);
    free(given);
}

bool mr_url_parse(const char *url, int part, mr_url_parts *parts, mr_error *err) {
    *parts = (mr_url_parts){0};
    if (strncasecmp(url, "https://", 8) != 0 && strncasecmp(url, "http://", 7) != 0) {
        return mr_fail(
            err, MR_BAD_USAGE,
            "a model's URL starts with https://: for a file in S3 or a store like it, give a presigned "
            "one, as `aws s3 presign` makes");
    }
    CURLU *parsed = curl_url();
    if (!parsed) mr_out_of_memory();
    bool ok = curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    if (ok) take_apart(parsed, part, parts);
    curl_url_cleanup(parsed);
    return ok || mr_fail(err, MR_BAD_USAGE,
                         "the model's URL is not valid: look for a space or a line end in it, and check its "
                         "host and port");
}

void mr_url_parts_free(mr_url_parts *parts) {
    free(parts->whole);
    free(parts->shown);
    free(parts->selection);
    free(parts->file_name);
}

char *mr_url_digest(const char *text) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (!SHA256((const unsigned char *)text, strlen(text), digest)) mr_out_of_memory();
    mr_buf hex = {0};
    for (size_t i = 0; i < MR_URL_DIGEST_DIGITS / 2; i++) mr_buf_printf(&hex, "%02x", digest[i]);
    return hex.data;
}
