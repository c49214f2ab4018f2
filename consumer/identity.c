#include "consumer/identity.h"

static bool is_same_record(mr_landmark landmark, const mr_input *input) {
    bool has_stamps = landmark.stamp && input->stamp;
    return input->offset == landmark.offset && (!has_stamps || input->stamp == landmark.stamp);
}

mr_trail mr_trail_start(int64_t offset) {
    return (mr_trail){.first_offset = offset, .last = {.offset = -1}};
}

/* Reading goes back when librdkafka repeats records, which the ledger then drops, but also when the log is a
 * new one, and those would be new jobs. A repeat arrives at the furthest record again, unchanged. */
bool mr_trail_follow(mr_trail *trail, const mr_ledger *ledger, mr_take taken, const mr_input *input) {
    if (taken == MR_TAKE_END) return input->offset >= mr_ledger_end(ledger);
    if (input->offset < trail->last.offset) return trail->is_repeating = true;
    mr_landmark landmark = mr_ledger_landmark(ledger);
    if (input->offset == landmark.offset && !is_same_record(landmark, input)) return false;
    bool is_back = trail->is_repeating || input->offset == trail->last.offset;
    bool is_same = is_back ? is_same_record(trail->last, input) : input->offset >= trail->first_offset;
    trail->last = (mr_landmark){input->offset, input->stamp};
    trail->is_repeating = false;
    return is_same;
}

mr_identity mr_identify_log(const mr_ledger *copy, bool is_at_landmark, mr_take taken,
                            const mr_input *input) {
    mr_landmark landmark = mr_ledger_landmark(copy);
    bool is_past_copy = input->offset >= mr_ledger_end(copy);
    if (is_past_copy && !is_at_landmark)
        return MR_IDENTITY_SAME; /* the copy speaks of no record that is left */
    if (taken == MR_TAKE_END) return is_past_copy ? MR_IDENTITY_UNKNOWABLE : MR_IDENTITY_NEW;
    if (input->offset > landmark.offset) return MR_IDENTITY_UNKNOWABLE;
    if (is_same_record(landmark, input)) return MR_IDENTITY_SAME;
    return is_at_landmark ? MR_IDENTITY_NEW : MR_IDENTITY_PENDING;
}
