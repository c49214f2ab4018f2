#include "rpc/roster.h"

#include <sys/random.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "kernels/kernels.h"

enum { RETRY_MS = 100, PROBES = 5, LONGEST_LOOK_MS = 600000, BAR_MS = 3600000 };

static const mr_error interruption = {MR_CANCELLED, "the worker is stopping"};

mr_roster *mr_roster_create(const mr_rpc_options *options, mr_error *err) {
    mr_roster *roster = mr_alloc(1, sizeof *roster);
    roster->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    roster->timeout_ms = 1000 * (options->timeout_s ? options->timeout_s : MR_DEFAULT_RPC_TIMEOUT_S);
    roster->look_interval_ms = roster->timeout_ms;
    mr_address addresses[MR_MAX_STAGES - 1];
    const bool ok = mr_address_parse_list(options->peers, addresses, &roster->count, err) &&
                    (!options->key_file || (roster->key = mr_rpc_key_read(options->key_file, err))) &&
                    (getrandom(&roster->claimant, sizeof roster->claimant, 0) > 0 ||
                     mr_fail(err, MR_SYSTEM, "the system gives no random numbers"));
    for (int i = 0; ok && i < roster->count; i++) roster->members[i].address = addresses[i];
    if (ok) return roster;
    mr_roster_destroy(roster);
    return NULL;
}

void mr_roster_destroy(mr_roster *roster) {
    if (!roster) return;
    mr_roster_release_all(roster);
    mr_rpc_key_destroy(roster->key);
    free(roster);
}

static void set_link(mr_roster *roster, mr_member *member, mr_link *link) {
    pthread_mutex_lock(&roster->lock);
    mr_link *old = member->link;
    member->link = link;
    if (link && roster->interrupted) mr_link_abort(link, &interruption);
    pthread_mutex_unlock(&roster->lock);
    mr_link_destroy(old);
}

void mr_roster_release(mr_roster *roster, mr_member *member) {
    set_link(roster, member, NULL);
}

void mr_roster_release_all(mr_roster *roster) {
    for (int i = 0; i < roster->count; i++) {
        mr_roster_release(roster, &roster->members[i]);
        roster->members[i].is_present = false;
    }
}

void mr_roster_interrupt(mr_roster *roster) {
    pthread_mutex_lock(&roster->lock);
    roster->interrupted = true;
    for (int i = 0; i < roster->count; i++) {
        if (roster->members[i].link) mr_link_abort(roster->members[i].link, &interruption);
    }
    pthread_mutex_unlock(&roster->lock);
}

static void dial(mr_roster *roster, mr_member *member) {
    set_link(roster, member,
             mr_link_dial(&member->address, (mr_link_options){roster->key, roster->timeout_ms}));
}

static void ask(const mr_member *member) {
    mr_link_send(member->link, mr_rpc_frame_create(MR_RPC_ASK, NULL, 0));
}

static bool check_arithmetic(const mr_rpc_info *info, mr_error *err) {
    return info->arithmetic == MR_ARITHMETIC_VERSION ||
           mr_fail(
               err, MR_BAD_INPUT,
               "its release, %s, has version %u of the arithmetic, and this one version %d, so answers would "
               "differ: run the same release of millrace on both",
               info->release, info->arithmetic, MR_ARITHMETIC_VERSION);
}

static bool hear_info(mr_member *member, mr_error *err) {
    mr_rpc_frame *frame = mr_link_answer(member->link, MR_RPC_INFO, err);
    const bool ok =
        frame && ((mr_rpc_info_decode(frame, &member->info, err) && check_arithmetic(&member->info, err)) ||
                  mr_link_blame(member->link, err));
    free(frame);
    return ok;
}

static bool is_awaited(const mr_member *member) {
    return !member->is_present &&
           (member->trouble.status == MR_OK || member->trouble.status == MR_UNAVAILABLE);
}

/* They connect at once, but are claimed in turn, since peers on one machine would spoil each other's measure
 * of their speed. Two addresses of one peer claim it under different numbers, and the second is refused. */
static bool call_awaited(mr_roster *roster) {
    for (int i = 0; i < roster->count; i++) {
        if (is_awaited(&roster->members[i])) dial(roster, &roster->members[i]);
    }
    bool any_left = false;
    for (int i = 0; i < roster->count; i++) {
        mr_member *member = &roster->members[i];
        if (!is_awaited(member)) continue;
        const uint64_t claimant = roster->claimant + (uint64_t)i;
        mr_link_send(member->link, mr_rpc_frame_create(MR_RPC_CLAIM, &claimant, sizeof claimant));
        member->is_present = hear_info(member, &member->trouble);
        if (!member->is_present) mr_roster_release(roster, member);
        any_left |= is_awaited(member);
    }
    return any_left;
}

static bool find_absent(const mr_roster *roster, mr_error *err) {
    for (int i = 0; i < roster->count; i++) {
        if (roster->members[i].is_present) continue;
        *err = roster->members[i].trouble;
        return true;
    }
    return false;
}

bool mr_roster_muster(mr_roster *roster, mr_error *err) {
    const int64_t end_ms = mr_clock_ms() + roster->timeout_ms;
    for (int round = 0; call_awaited(roster) && mr_clock_ms() < end_ms; round++) {
        if (round == 0 && find_absent(roster, err))
            mr_log(MR_LOG_INFO, "%s; trying for %d s", err->message, roster->timeout_ms / 1000);
        mr_sleep_ms(RETRY_MS);
    }
    return !find_absent(roster, err);
}

void mr_roster_count_failure(mr_member *member, const mr_error *failure) {
    if (++member->n_failures < MR_MAX_PEER_FAILURES && failure->status == MR_UNAVAILABLE) return;
    member->barred_until_ms = mr_clock_ms() + BAR_MS;
    mr_error_set(&member->trouble, MR_SYSTEM, "%s (its failure number %d)", failure->message,
                 member->n_failures);
}

static bool is_barred(const mr_member *member) {
    return member->barred_until_ms > mr_clock_ms();
}

void mr_roster_forgive(mr_roster *roster, bool lifts_bars) {
    for (mr_member *member = roster->members; member < roster->members + roster->count; member++) {
        if (lifts_bars) member->barred_until_ms = 0;
        if (!is_barred(member)) member->trouble.status = MR_OK;
    }
}

void mr_roster_settle(mr_roster *roster) {
    roster->next_look_ms = mr_clock_ms() + roster->look_interval_ms;
}

/* Each return costs the work in flight, so a peer that comes and goes is asked ever more seldom. */
const mr_member *mr_roster_find_returned(mr_roster *roster) {
    const bool is_due = mr_clock_ms() >= roster->next_look_ms;
    if (is_due) mr_roster_settle(roster);
    for (mr_member *member = roster->members; member < roster->members + roster->count; member++) {
        if (member->is_present || is_barred(member)) continue;
        if (!member->link && is_due) {
            dial(roster, member);
            ask(member);
        }
        if (!member->link || !mr_link_has_news(member->link)) continue;
        const bool is_back = hear_info(member, &member->trouble) && !member->info.is_claimed;
        mr_roster_release(roster, member);
        if (!is_back) continue;
        roster->look_interval_ms = MR_MIN(2 * roster->look_interval_ms, LONGEST_LOOK_MS);
        return member;
    }
    return NULL;
}

bool mr_roster_probe(mr_roster *roster, mr_member *member, int64_t *round_trip_ns, mr_error *err) {
    dial(roster, member);
    *round_trip_ns = INT64_MAX;
    bool ok = true;
    for (int i = 0; ok && i < PROBES; i++) {
        const int64_t start_ns = mr_clock_ns();
        ask(member);
        ok = hear_info(member, err);
        const int64_t took_ns = mr_clock_ns() - start_ns;
        *round_trip_ns = MR_MIN(*round_trip_ns, took_ns);
    }
    mr_roster_release(roster, member);
    return ok;
}
