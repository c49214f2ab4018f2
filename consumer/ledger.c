#include "consumer/ledger.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"

#define MARK "millrace:"
#define VERSION 1
#define NUMBER_BYTES ((size_t)20) /* any offset, and its separator */
/* All of the metadata but the open offsets: the mark and the version, the end, and the landmark's numbers. */
#define CLOSING_BYTES (sizeof MARK + 3 * NUMBER_BYTES)

struct mr_ledger {
    int64_t *open; /* ascending, and below `end`; those below `unread` are running */
    size_t n_open, capacity;
    size_t open_bytes; /* what `open` takes in the metadata */
    int64_t unread;    /* how far this owner has read; at most `end` */
    int64_t end;
    mr_landmark landmark;
    bool was_foreign;
};

/* The place of the first open offset that is `offset` or more. */
static size_t find(const mr_ledger *ledger, int64_t offset) {
    size_t low = 0, high = ledger->n_open;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ledger->open[middle] < offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static int64_t step_to(const mr_ledger *ledger, size_t at) {
    int64_t offset = at < ledger->n_open ? ledger->open[at] : ledger->end;
    return at ? offset - ledger->open[at - 1] : offset;
}

static size_t entry_bytes(const mr_ledger *ledger, size_t at) {
    if (at >= ledger->n_open) return 0;
    size_t bytes = 2;
    for (int64_t step = step_to(ledger, at); step >= 10; step /= 10) bytes++;
    return bytes;
}

static void append(mr_ledger *ledger, int64_t offset) {
    ledger->open = mr_grow(ledger->open, &ledger->capacity, ledger->n_open + 1, sizeof *ledger->open);
    ledger->open[ledger->n_open++] = offset;
    ledger->open_bytes += entry_bytes(ledger, ledger->n_open - 1);
}

/* Removes the places from `first` up to, but without, `last`. */
static void close_range(mr_ledger *ledger, size_t first, size_t last) {
    if (first == last) return;
    for (size_t at = first; at <= last; at++) ledger->open_bytes -= entry_bytes(ledger, at);
    memmove(ledger->open + first, ledger->open + last, (ledger->n_open - last) * sizeof *ledger->open);
    ledger->n_open -= last - first;
    ledger->open_bytes += entry_bytes(ledger, first);
}

/* ---- Reading a commit ---- */

static bool eat_text(mr_str *rest, mr_str text) {
    if (rest->size < text.size || memcmp(rest->data, text.data, text.size) != 0) return false;
    *rest = (mr_str){rest->data + text.size, rest->size - text.size};
    return true;
}

static bool eat_number(mr_str *rest, int64_t *number) {
    size_t size = 0;
    for (*number = 0; size < rest->size && rest->data[size] >= '0' && rest->data[size] <= '9'; size++) {
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, rest->data[size] - '0', number)) {
            return false;
        }
    }
    *rest = (mr_str){rest->data + size, rest->size - size};
    return size > 0;
}

static bool eat_landmark(mr_ledger *ledger, mr_str *rest) {
    int64_t offset = 0, stamp = 0;
    if (!eat_number(rest, &offset) || !eat_text(rest, MR_STR("=")) || !eat_number(rest, &stamp)) return false;
    ledger->landmark = (mr_landmark){offset, (uint32_t)stamp};
    return offset < ledger->end && stamp <= UINT32_MAX;
}

static bool parse_steps(mr_ledger *ledger, mr_str rest) {
    if (!eat_text(&rest, MR_STR(":"))) return false;
    if (!eat_number(&rest, &ledger->end)) return false;
    while (eat_text(&rest, MR_STR(","))) {
        int64_t step = 0;
        append(ledger, ledger->end);
        if (!eat_number(&rest, &step) || step == 0) return false;
        if (__builtin_add_overflow(ledger->end, step, &ledger->end)) return false;
        if (ledger->open_bytes + CLOSING_BYTES > MR_MAX_COMMIT_METADATA_BYTES) return false;
    }
    if (eat_text(&rest, MR_STR(";")) && !eat_landmark(ledger, &rest)) return false;
    return rest.size == 0;
}

static bool parse(mr_ledger *ledger, mr_str metadata, mr_error *err) {
    int64_t version = 0;
    if (!eat_text(&metadata, MR_STR(MARK))) {
        ledger->was_foreign = metadata.size > 0;
        ledger->end = ledger->unread;
        return true;
    }
    if (eat_number(&metadata, &version) && version > VERSION) {
        return mr_fail(err, MR_BAD_INPUT,
                       "the commit metadata has version %" PRId64 ", and this release reads version %d: "
                       "upgrade this worker",
                       version, VERSION);
    }
    if (version != VERSION || !parse_steps(ledger, metadata)) {
        return mr_fail(err, MR_BAD_INPUT,
                       "the commit metadata is damaged: reset the group's offset, which may answer some "
                       "jobs again");
    }
    if (mr_ledger_start(ledger) != ledger->unread) {
        ledger->was_foreign = true;
        close_range(ledger, 0, ledger->n_open);
        ledger->end = ledger->unread;
        ledger->landmark.offset = -1;
    }
    return true;
}

mr_ledger *mr_ledger_create(int64_t offset, mr_str metadata, mr_error *err) {
    mr_ledger *ledger = mr_alloc(1, sizeof *ledger);
    ledger->unread = MR_MAX(offset, 0);
    ledger->landmark.offset = -1;
    if (parse(ledger, metadata, err)) return ledger;
    mr_ledger_destroy(ledger);
    return NULL;
}

void mr_ledger_destroy(mr_ledger *ledger) {
    if (!ledger) return;
    free(ledger->open);
    free(ledger);
}

bool mr_ledger_was_foreign(const mr_ledger *ledger) {
    return ledger->was_foreign;
}

/* ---- Running jobs ---- */

bool mr_ledger_has_room(const mr_ledger *ledger) {
    /* With nothing running, the next job is one that is already open, or it closes them all. */
    return mr_ledger_running(ledger) == 0 ||
           ledger->open_bytes + NUMBER_BYTES + CLOSING_BYTES < MR_MAX_COMMIT_METADATA_BYTES;
}

bool mr_ledger_skip_to(mr_ledger *ledger, int64_t offset) {
    if (offset <= ledger->unread) return false;
    size_t first = find(ledger, ledger->unread), last = find(ledger, offset);
    bool changes = first < last || offset > ledger->end;
    close_range(ledger, first, last);
    ledger->unread = offset;
    ledger->end = MR_MAX(ledger->end, offset);
    return changes;
}

bool mr_ledger_admit(mr_ledger *ledger, int64_t offset) {
    if (offset < ledger->unread) return false;
    mr_ledger_skip_to(ledger, offset);
    ledger->unread = offset + 1;
    if (offset < ledger->end) return !mr_ledger_is_done(ledger, offset);
    append(ledger, offset);
    ledger->end = offset + 1;
    return true;
}

void mr_ledger_finish(mr_ledger *ledger, int64_t offset) {
    assert(offset < ledger->unread && !mr_ledger_is_done(ledger, offset));
    size_t at = find(ledger, offset);
    close_range(ledger, at, at + 1);
}

void mr_ledger_note_landmark(mr_ledger *ledger, mr_landmark landmark) {
    assert(landmark.offset < ledger->end);
    if (landmark.offset > ledger->landmark.offset) ledger->landmark = landmark;
}

mr_landmark mr_ledger_landmark(const mr_ledger *ledger) {
    return ledger->landmark;
}

size_t mr_ledger_running(const mr_ledger *ledger) {
    return find(ledger, ledger->unread);
}

int64_t mr_ledger_start(const mr_ledger *ledger) {
    return step_to(ledger, 0);
}

bool mr_ledger_is_done(const mr_ledger *ledger, int64_t offset) {
    size_t at = find(ledger, offset);
    return offset < ledger->end && (at == ledger->n_open || ledger->open[at] != offset);
}

int64_t mr_ledger_end(const mr_ledger *ledger) {
    return ledger->end;
}

int64_t mr_ledger_save(const mr_ledger *ledger, mr_buf *metadata) {
    mr_buf_printf(metadata, MARK "%d", VERSION);
    for (size_t at = 0; at <= ledger->n_open; at++) {
        mr_buf_printf(metadata, "%c%" PRId64, at ? ',' : ':', step_to(ledger, at));
    }
    if (ledger->landmark.offset >= 0) {
        mr_buf_printf(metadata, ";%" PRId64 "=%" PRIu32, ledger->landmark.offset, ledger->landmark.stamp);
    }
    return mr_ledger_start(ledger);
}
