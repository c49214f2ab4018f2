/* Which jobs of one partition are done. Jobs finish in any order, and offsets have gaps:
 *
 *     offset   40  41  42  43  44  45  46
 *     job       .   x   x   .  gap  x            . open, x done
 *
 * The ledger keeps the open offsets, {40, 43}, and its end, 46. All else below the end is done or was never
 * a job, and nothing from the end on has been seen. This commits as offset 40, with the metadata
 *
 *     millrace:1:40,3,3;45=2864434397
 *
 * which is the version, then the open offsets and the end, each as the step from the one before, and last the
 * landmark, if there is one. Its size follows the jobs in flight, however many finish behind a slow one, and
 * finishing a job never adds to it.
 *
 * Plain data: no I/O, no locks. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

typedef struct mr_ledger mr_ledger;

/* The furthest record that the group has read. Only the log that it came from has that stamp there. */
typedef struct {
    int64_t offset; /* -1 for none */
    uint32_t stamp;
} mr_landmark;

/* Resumes from a commit; a negative offset means that there is none. Metadata that does not belong to this
 * offset is set aside, and every job from the offset on is then open: see mr_ledger_was_foreign. Fails on
 * metadata of ours that is damaged, or that a newer release wrote. */
mr_ledger *mr_ledger_create(int64_t offset, mr_str metadata, mr_error *err);
void mr_ledger_destroy(mr_ledger *ledger);

/* Whether the commit had another program's metadata, or ours with an offset that someone moved. */
bool mr_ledger_was_foreign(const mr_ledger *ledger);

/* False while one more open job could overflow the metadata. Finishing the running ones makes room. */
bool mr_ledger_has_room(const mr_ledger *ledger);

/* Notes that the next record is at `offset`. True if its job must run; false if it is done, or was read
 * before. Open offsets that reading passes over are gone from the log, and close. Needs room. */
bool mr_ledger_admit(mr_ledger *ledger, int64_t offset);

/* Notes that no unread record lies below `offset`. True if that changes the commit. */
bool mr_ledger_skip_to(mr_ledger *ledger, int64_t offset);

/* `offset` was admitted, and not finished since. */
void mr_ledger_finish(mr_ledger *ledger, int64_t offset);

/* Keeps `landmark` if it is the furthest so far. Its offset is below the end. */
void mr_ledger_note_landmark(mr_ledger *ledger, mr_landmark landmark);
mr_landmark mr_ledger_landmark(const mr_ledger *ledger);

/* The jobs that were admitted, and are not finished. */
size_t mr_ledger_running(const mr_ledger *ledger);
/* The lowest open offset, or else the end. */
int64_t mr_ledger_start(const mr_ledger *ledger);
bool mr_ledger_is_done(const mr_ledger *ledger, int64_t offset);
int64_t mr_ledger_end(const mr_ledger *ledger);

/* Returns the offset to commit, and appends its metadata, which is printable ASCII. */
int64_t mr_ledger_save(const mr_ledger *ledger, mr_buf *metadata);
