/* The peers that a worker was given, and its links to those that it has claimed. One thread calls these, but
 * for interrupt. */
#pragma once

#include <stdatomic.h>

#include "rpc/link.h"
#include "rpc/options.h"
#include "rpc/protocol.h"

typedef struct {
    mr_address address;
    mr_link *link;
    bool is_present; /* it is claimed, and `info` is fresh */
    mr_rpc_info info;
    mr_error trouble; /* why it is not present. Only after MR_OK or MR_UNAVAILABLE is it called again */
    int n_failures;   /* since the last calm spell */
    int64_t barred_until_ms;
} mr_member;

typedef struct {
    mr_member members[MR_MAX_STAGES - 1];
    int count;
    mr_rpc_key *key;
    int timeout_ms;
    uint64_t claimant; /* how its peers know this worker again */
    int64_t next_look_ms, look_interval_ms;
    atomic_bool interrupted;
    pthread_mutex_t lock; /* for changing a member's link */
} mr_roster;

/* Connects to no one yet. */
mr_roster *mr_roster_create(const mr_rpc_options *options, mr_error *err);
void mr_roster_destroy(mr_roster *roster);

/* Claims every peer that it can within the timeout. False, with the first's trouble, if any is absent. */
bool mr_roster_muster(mr_roster *roster, mr_error *err);

/* Counts a failure of a peer that had layers. One that refuses them, or keeps failing, is barred for an hour:
 * neither called nor looked for. */
void mr_roster_count_failure(mr_member *member, const mr_error *failure);
/* Has the next muster call the peers that could not be claimed, and perhaps those that are barred. */
void mr_roster_forgive(mr_roster *roster, bool lifts_bars);

/* Ends the link to one peer, or to all. */
void mr_roster_release(mr_roster *roster, mr_member *member);
void mr_roster_release_all(mr_roster *roster);

/* Starts the wait before absent peers are looked for. */
void mr_roster_settle(mr_roster *roster);
/* Never waits. Called often, it asks the absent peers now and then, and returns one that could be claimed. */
const mr_member *mr_roster_find_returned(mr_roster *roster);

/* Asks one peer about itself, without claiming it. */
bool mr_roster_probe(mr_roster *roster, mr_member *member, int64_t *round_trip_ns, mr_error *err);

/* Every link fails, now and from now on. */
void mr_roster_interrupt(mr_roster *roster);
