#include "consumer/intake.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "consumer/ledger.h"

typedef struct {
    int32_t partition;
    int64_t epoch;
    mr_ledger *ledger;
    bool changed;
    bool lacks_commit; /* to those who measure lag, that differs from a commit of 0 */
} assignment;

struct mr_intake {
    mr_consumer_port consumer;
    const char *topic;
    assignment *owned;
    size_t n_owned, capacity;
    size_t turn;
    int64_t last_epoch;
};

mr_intake *mr_intake_create(mr_consumer_port consumer, const char *topic) {
    mr_intake *intake = mr_alloc(1, sizeof *intake);
    intake->consumer = consumer;
    intake->topic = topic;
    return intake;
}

void mr_intake_destroy(mr_intake *intake) {
    if (!intake) return;
    for (size_t i = 0; i < intake->n_owned; i++) mr_ledger_destroy(intake->owned[i].ledger);
    free(intake->owned);
    free(intake);
}

static assignment *find(const mr_intake *intake, int32_t partition) {
    for (size_t i = 0; i < intake->n_owned; i++) {
        if (intake->owned[i].partition == partition) return &intake->owned[i];
    }
    return NULL;
}

bool mr_intake_assign(mr_intake *intake, const mr_bookmark *bookmark, mr_error *err) {
    mr_ledger *ledger = mr_ledger_create(bookmark->offset, bookmark->metadata, err);
    if (!ledger) return mr_fail_in(err, "%s, partition %d", intake->topic, bookmark->partition);
    if (mr_ledger_was_foreign(ledger)) {
        mr_log(MR_LOG_WARNING,
               "%s, partition %d: another program made the group's last commit, so every job from its "
               "offset, %" PRId64 ", will be answered",
               intake->topic, bookmark->partition, bookmark->offset);
    }
    intake->owned = mr_grow(intake->owned, &intake->capacity, intake->n_owned + 1, sizeof *intake->owned);
    intake->owned[intake->n_owned++] = (assignment){.partition = bookmark->partition,
                                                    .epoch = ++intake->last_epoch,
                                                    .ledger = ledger,
                                                    .lacks_commit = bookmark->offset < 0};
    return true;
}

void mr_intake_revoke(mr_intake *intake, int32_t partition) {
    assignment *owned = find(intake, partition);
    if (!owned) return;
    mr_ledger_destroy(owned->ledger);
    *owned = intake->owned[--intake->n_owned];
}

bool mr_intake_owns(const mr_intake *intake, int32_t partition, int64_t epoch) {
    const assignment *owned = find(intake, partition);
    return owned && owned->epoch == epoch;
}

static mr_intake_result reach_end(const mr_intake *intake, assignment *owned, int64_t end, mr_error *err) {
    if (end < mr_ledger_end(owned->ledger)) {
        mr_error_set(err, MR_BAD_INPUT,
                     "%s, partition %d, ends at offset %" PRId64 ", but the group has read up to %" PRId64
                     ": the topic was truncated or made again, so reset the group's offsets",
                     intake->topic, owned->partition, end, mr_ledger_end(owned->ledger));
        return MR_INTAKE_FAILED;
    }
    if (mr_ledger_skip_to(owned->ledger, end) || owned->lacks_commit) owned->changed = true;
    owned->lacks_commit = false;
    return MR_INTAKE_SKIPPED;
}

static mr_intake_result admit(assignment *owned, mr_input *input) {
    if (mr_ledger_skip_to(owned->ledger, input->offset)) owned->changed = true;
    if (mr_ledger_admit(owned->ledger, input->offset)) {
        if (input->value.data) return MR_INTAKE_JOB;
        mr_ledger_finish(owned->ledger, input->offset);
        owned->changed = true;
    }
    mr_input_free(input);
    return MR_INTAKE_SKIPPED;
}

mr_intake_result mr_intake_next(mr_intake *intake, mr_input *input, int64_t *epoch, mr_error *err) {
    for (size_t tries = 0; tries < intake->n_owned; tries++) {
        intake->turn = (intake->turn + 1) % intake->n_owned;
        assignment *owned = &intake->owned[intake->turn];
        if (!mr_ledger_has_room(owned->ledger)) continue;
        *input = (mr_input){.partition = owned->partition};
        *epoch = owned->epoch;
        mr_take taken = intake->consumer.take(intake->consumer.self, owned->partition, input);
        if (taken == MR_TAKE_RECORD) return admit(owned, input);
        if (taken == MR_TAKE_END) return reach_end(intake, owned, input->offset, err);
    }
    return MR_INTAKE_EMPTY;
}

void mr_intake_finish(mr_intake *intake, int32_t partition, int64_t offset) {
    assignment *owned = find(intake, partition);
    mr_ledger_finish(owned->ledger, offset);
    owned->changed = true;
}

bool mr_intake_has_changes(const mr_intake *intake) {
    for (size_t i = 0; i < intake->n_owned; i++) {
        if (intake->owned[i].changed) return true;
    }
    return false;
}

mr_bookmark *mr_intake_changes(const mr_intake *intake, size_t *count) {
    mr_bookmark *bookmarks = mr_alloc(intake->n_owned, sizeof *bookmarks);
    *count = 0;
    for (size_t i = 0; i < intake->n_owned; i++) {
        const assignment *owned = &intake->owned[i];
        if (!owned->changed) continue;
        mr_buf metadata = {0};
        int64_t offset = mr_ledger_save(owned->ledger, &metadata);
        bookmarks[(*count)++] = (mr_bookmark){owned->partition, offset, mr_buf_take(&metadata)};
    }
    return bookmarks;
}

void mr_intake_committed(mr_intake *intake) {
    for (size_t i = 0; i < intake->n_owned; i++) intake->owned[i].changed = false;
}
