/* A commit's metadata, which any program in the group may have written. The input is the committed offset in
 * decimal, a space, and the metadata. A ledger that accepts it must be able to go on from there. */
#include <string.h>

#include "base/alloc.h"
#include "consumer/ledger.h"
#include "tests/fuzz/fuzz.h"

#define MAX_JOBS 64

void fuzz_seeds(void (*add)(mr_str input)) {
    add(MR_STR("40 millrace:1:40,3,3;45=2864434397"));
    add(MR_STR("7 millrace:1:7"));
    add(MR_STR("9 millrace:1:7,1,1000000"));
    add(MR_STR("4611686018427387904 millrace:1:4611686018427387904,4611686018427387902"));
    add(MR_STR("-1 "));
    add(MR_STR("7 millrace:2;anything"));
    add(MR_STR("7 AgAAAYzL"));
}

/* What it saves fits a commit, and reads back as itself. */
static void check_round_trip(const mr_ledger *ledger) {
    mr_buf saved = {0}, again = {0};
    mr_error err;
    int64_t offset = mr_ledger_save(ledger, &saved);
    fuzz_check(saved.size <= MR_MAX_COMMIT_METADATA_BYTES);
    mr_ledger *next = mr_ledger_create(offset, mr_buf_str(&saved), &err);
    fuzz_check(next && !mr_ledger_was_foreign(next));
    fuzz_check(mr_ledger_save(next, &again) == offset && strcmp(saved.data, again.data) == 0);
    mr_ledger_destroy(next);
    mr_buf_free(&saved);
    mr_buf_free(&again);
}

static void run_jobs(mr_ledger *ledger, int64_t offset) {
    for (int i = 0; i < MAX_JOBS && offset < INT64_MAX && mr_ledger_has_room(ledger); i++, offset++) {
        bool was_done = mr_ledger_is_done(ledger, offset);
        fuzz_check(mr_ledger_admit(ledger, offset) != was_done);
        mr_ledger_note_landmark(ledger, (mr_landmark){offset, UINT32_MAX});
        if (!was_done && i % 2) mr_ledger_finish(ledger, offset);
        fuzz_check(mr_ledger_is_done(ledger, offset) == (was_done || i % 2));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mr_str input = mr_str_copy((mr_str){size ? (const char *)data : "", size});
    char *rest = NULL;
    int64_t offset = strtoll(input.data, &rest, 10);
    size_t used = (size_t)(rest - input.data) + (*rest == ' ');
    mr_error err;
    mr_ledger *ledger = mr_ledger_create(offset, (mr_str){(const char *)data + used, size - used}, &err);
    if (ledger) {
        check_round_trip(ledger);
        run_jobs(ledger, MR_MAX(offset, 0));
        check_round_trip(ledger);
    }
    mr_ledger_destroy(ledger);
    mr_str_free(&input);
    return 0;
}
