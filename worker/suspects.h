/* The jobs that were in hand when a worker crashed. Each is run alone from then on, so that the next crash
 * has one possible cause. A crashed worker's partitions may go to any other, so the whole group shares the
 * list, in the batches topic, under "suspect/<jobs topic>/<group>/<partition>:<offset>":
 *
 *     {"version": 1, "stamp": 2864434397, "crashes_alone": 1}
 *
 * The transaction that answers a job also deletes its record. Plain data: no I/O. */
#pragma once

#include "consumer/intake.h"
#include "worker/flight.h"
#include "worker/notes.h"
#include "worker/topics.h"

typedef struct mr_suspects mr_suspects;

/* The topics' names outlive it. */
mr_suspects *mr_suspects_create(mr_topics topics, const char *group);
void mr_suspects_destroy(mr_suspects *suspects);

/* From this worker's own crash, which the others have yet to hear of. */
void mr_suspects_accuse(mr_suspects *suspects, mr_suspect job);
/* Takes any record of the batches topic. One that it cannot read costs at most another crash. */
void mr_suspects_read(mr_suspects *suspects, mr_str key, mr_str value);

/* NULL if the job is not a suspect. Lasts until the list changes. */
const mr_suspect *mr_suspects_find(const mr_suspects *suspects, const mr_input *input);

bool mr_suspects_have_news(const mr_suspects *suspects);
/* The news, and a tombstone for each job that is done. If they commit, say so before anything else changes.
 */
void mr_suspects_write(const mr_suspects *suspects, const mr_intake *intake, mr_notes *notes);
void mr_suspects_committed(mr_suspects *suspects, const mr_intake *intake);
