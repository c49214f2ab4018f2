/* What lets `batch` resume: ".OUT.resume", beside its output. Results are added as they come, in any order,
 * and a run that resumes writes the output afresh from them. So nothing depends on where either file was cut.
 *
 *     millrace-resume 1 ANSWERER          what decides the answers here, or "batch/" and the name that
 * workers answer CHECK fed ROWS HASH IS_LAST         before those rows go to the worker CHECK result ROW
 * FAILED LINE CHECK done FAILED HASH              in place of the results, once the output, with this hash,
 * is on disk
 *
 * CHECK is a hash of the rest of its line, in hexadecimal like every number. The first line that fails it is
 * the end. Where the output is no regular file there is no journal, and each call here does nothing. */
#pragma once

#include "worker/client/feed.h"
#include "worker/client/output/output.h"

#define MR_JOURNAL_BATCH_PREFIX "batch/"

typedef struct mr_journal mr_journal;

/* Reads what an earlier run left, unless `overwrites`, or the output has been deleted. Refuses one that was
 * done and has been changed. `output` outlives it. */
mr_journal *mr_journal_open(const mr_output *output, bool overwrites, mr_error *err);
void mr_journal_close(mr_journal *journal);

/* All zero if there is nothing to resume. */
typedef struct {
    const char *answerer;
    mr_feed_mark fed;
    int64_t n_results, n_failed;
    bool is_done;
} mr_journal_past;

const mr_journal_past *mr_journal_get_past(const mr_journal *journal);
bool mr_journal_has_row(const mr_journal *journal, int64_t row);

/* Fails with a message that says why the run cannot resume, and the way out. */
bool mr_journal_refuse(const mr_journal *journal, const char *reason, mr_error *err);

/* Until this, no file is changed. With another answerer than the past's, it starts afresh. */
bool mr_journal_begin(mr_journal *journal, const char *answerer, mr_error *err);

typedef struct {
    int64_t row;
    bool failed;
    mr_str line;
} mr_journal_result;

/* Gives `visit` each of the past's results, until it fails. */
bool mr_journal_replay(mr_journal *journal,
                       bool (*visit)(void *context, const mr_journal_result *result, mr_error *err),
                       void *context, mr_error *err);

/* Both wait in memory for a flush. */
void mr_journal_add_mark(mr_journal *journal, mr_feed_mark fed);
void mr_journal_add_result(mr_journal *journal, const mr_journal_result *result);
bool mr_journal_flush(mr_journal *journal, mr_error *err);

/* One or the other, once the output is finished. */
bool mr_journal_finish(mr_journal *journal, int64_t n_failed, mr_error *err);
void mr_journal_remove(mr_journal *journal);
