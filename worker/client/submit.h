/* Sends a file's jobs to the jobs topic as one batch. Each chunk is one transaction, which also updates the
 * batch's manifest, and the last seals it. The batch's name is the transactional id, so of two runs under
 * one name only one can commit, and the other then finds a manifest that is not its own. */
#pragma once

#include "schemas/codec.h"
#include "worker/client/lines.h"
#include "worker/cluster.h"

/* A name that no batch has: the time in UTC and a random part. Release with free(). */
char *mr_submit_new_name(void);

/* Creates the topics that it needs, and waits out outages once it has begun. Refuses a name that is taken. */
bool mr_submit(mr_cluster *cluster, mr_lines *lines, const char *batch, mr_format format, mr_error *err);
