/* One repository of a Hugging Face hub, through the cache that its Python client also uses:
 *
 *     models--ORG--NAME/refs/REVISION            holds a commit
 *                       blobs/HASH
 *                       snapshots/COMMIT/PATH    links to a blob
 *                       .no_exist/COMMIT/PATH    marks a file that the commit lacks
 *                       .chosen/REVISION/TAG     ours alone: "COMMIT/PATH" of the file that a tag or name
 * picked .locks/models--ORG--NAME/HASH.lock
 *
 * The settings are that client's: HF_ENDPOINT, HF_TOKEN, HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE. */
#pragma once

#include <jansson.h>

#include "base/error.h"

typedef struct mr_hub mr_hub;

/* Whether `text` is a repository's name: ORG/NAME. */
bool mr_hub_is_repo(const char *text);
/* "models--ORG--NAME", to release with free(). */
char *mr_hub_folder_name(const char *repo);
/* Whether `text` is a relative path that stays inside its folder, as revisions and file names must be. */
bool mr_hub_is_inner_path(const char *text);
bool mr_hub_is_commit(const char *text);

/* The commit that the file at `path` holds, to release with free(), or NULL. */
char *mr_hub_read_ref(const char *path);
/* Leaves the file alone if it holds `commit` already, so that a read-only cache will do. */
bool mr_hub_write_ref(const char *path, const char *commit, mr_error *err);

/* Makes no request. `repo` and `revision` have passed the checks above. */
mr_hub *mr_hub_open(const char *repo, const char *revision, mr_error *err);
void mr_hub_close(mr_hub *hub);

/* The commit that files come from: the cache's for the revision, or NULL, until mr_hub_update. */
const char *mr_hub_commit(const mr_hub *hub);

/* Asks for the revision's commit, by way of a file that it must have. If the hub is off limits or out of
 * reach, work goes on from the cache alone: at `fallback` if that is not NULL, or else the cache's commit. */
bool mr_hub_update(mr_hub *hub, const char *name, const char *fallback, mr_error *err);

/* The same by way of an array of the names of the commit's files. NULL in *names, and true, where work goes
 * on from the cache alone. */
bool mr_hub_list(mr_hub *hub, const char *fallback, json_t **names, mr_error *err);

/* The file that mr_hub_note last saved for `tag`, to release with free(), or NULL. Moves to its commit. */
char *mr_hub_recall(mr_hub *hub, const char *tag);
/* A NULL `name` forgets it. `tag` is safe as a file's name. */
bool mr_hub_note(const mr_hub *hub, const char *tag, const char *name, mr_error *err);

/* These need a commit. The snapshot's path is to release with free(). */
char *mr_hub_snapshot(const mr_hub *hub);

typedef enum {
    MR_HUB_PRESENT,
    MR_HUB_ABSENT,
    MR_HUB_UNKNOWN, /* not in the cache, and the hub cannot be asked */
} mr_hub_presence;

/* Brings a file into the snapshot. With a NULL `presence`, it fails unless the file is then present. */
bool mr_hub_fetch(mr_hub *hub, const char *name, mr_hub_presence *presence, mr_error *err);

/* Makes the commit the cache's for the revision. Called once its files are all there, so that an update that
 * fails leaves the commit before it in use. */
bool mr_hub_remember(const mr_hub *hub, mr_error *err);
