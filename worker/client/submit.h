/* Sends a file's jobs to the jobs topic as one batch. Each chunk is one transaction, which also updates the
 * batch's manifest, and the last seals it. A run under a name that has a manifest reads past the rows that
 * are committed, checks by their hash that they are the same, and goes on from there.
 *
 * The batch's name is in the transactional id, so of two runs at once only one can commit. The other then
 * finds a manifest that is not its own, and stops. */
#pragma once

#include "schemas/codec.h"
#include "worker/client/input/job_file.h"
#include "worker/cluster.h"

/* Creates the topics that a submit needs, and settles the batch's name. With no `batch`, that is one that
 * this same file left unsealed, or else a new one of the time and a random part. Release it with free(). */
char *mr_submit_prepare(mr_cluster *cluster, const mr_job_file *file, const char *batch, mr_error *err);

/* Waits out outages once it has begun. */
bool mr_submit(mr_cluster *cluster, mr_job_file *file, const char *batch, mr_format format, mr_error *err);
