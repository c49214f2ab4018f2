/* A GGUF file at an HTTP or HTTPS address, downloaded once into the cache:
 *
 *     urls/ADDRESS/VERSION/NAME.gguf    with the other parts of a split model beside it
 *     urls/ADDRESS/QUERY.ref            holds the VERSION that this query last gave
 *
 * The capitals are hashes. ADDRESS leaves out the query and any password, which are secrets that reach no
 * message, log or file. QUERY leaves out the parameters that sign a request, so a model that is cached needs
 * no network under a new signature, while ?versionId=2 is another model. VERSION is the server's word for the
 * content, so a signature of a kind that we do not know costs a request, but no download. */
#pragma once

#include "base/error.h"

/* Whether `text` has the form SCHEME://..., whatever the scheme. */
bool mr_url_is(const char *text);

/* `text` as it may be shown, to release with free(): a URL loses its secrets, and anything else is copied. */
char *mr_url_shown(const char *text);

/* Returns the file's path, to release with free(). `update` asks the server whether it has changed. */
char *mr_url_resolve(const char *url, bool update, mr_error *err);
