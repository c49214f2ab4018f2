/* Whether a partition is still the log that the group read. An offset means nothing in a topic that was
 * truncated, or deleted and made again, and to follow it there would pass over new jobs. librdkafka 2.0.2
 * shows no topic ids, so logs are told apart by their records' stamps. Plain data: no I/O. */
#pragma once

#include "consumer/ledger.h"
#include "consumer/port.h"

/* ---- While reading ---- */

typedef struct {
    int64_t first_offset; /* the commit that reading began at */
    mr_landmark last;     /* the furthest record since */
    bool is_repeating;
} mr_trail;

mr_trail mr_trail_start(int64_t offset);

/* Takes each record, and each end, in turn. False if it cannot come from the log that `ledger` is about. */
bool mr_trail_follow(mr_trail *trail, const mr_ledger *ledger, mr_take taken, const mr_input *input);

/* ---- When the group has no commit, but a copy of one is left ---- */

typedef enum {
    MR_IDENTITY_PENDING,    /* seek to the copy's landmark, and ask again */
    MR_IDENTITY_SAME,       /* the offsets expired */
    MR_IDENTITY_NEW,        /* they went with their topic */
    MR_IDENTITY_UNKNOWABLE, /* there is no landmark to compare */
} mr_identity;

/* Judges by the first thing taken: from the log's start, or else from the landmark. */
mr_identity mr_identify_log(const mr_ledger *copy, bool is_at_landmark, mr_take taken, const mr_input *input);
