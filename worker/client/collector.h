/* Picks one batch's results out of the results topic, and writes them, under a progress bar. */
#pragma once

#include "consumer/reader.h"
#include "schemas/codec.h"
#include "worker/client/journal.h"

typedef struct {
    int64_t results, failed;
    int64_t resumed;                          /* of those results, the ones that an earlier run left */
    int64_t prompt_tokens, completion_tokens; /* of jobs that were answered in this run */
    char a_failure[MR_MAX_ERROR_BYTES];       /* the message of the first that came in this run */
} mr_tally;

typedef struct mr_collector mr_collector;

/* `batch`, `codec` and `output` outlive it. */
mr_collector *mr_collector_create(const char *batch, mr_codec *codec, mr_output *output, bool in_order);
void mr_collector_destroy(mr_collector *collector);

/* Call it first, if at all. Takes the journal's results, and from then on adds each new one to it. */
bool mr_collector_resume(mr_collector *collector, mr_journal *journal, mr_error *err);

/* For the progress bar, until the batch is sealed. */
void mr_collector_set_estimate(mr_collector *collector, int64_t jobs);

/* This many of the batch's failed jobs were sent back, and each has one more result to come. A failure then
 * waits for the end, in case it is replaced. */
void mr_collector_expect_retries(mr_collector *collector, int64_t retries);

/* The batch has exactly this many rows. It is complete once each has come; ask before finishing. */
void mr_collector_seal(mr_collector *collector, int64_t jobs);
bool mr_collector_is_complete(const mr_collector *collector);

/* Takes some of what the reader has, waiting up to `timeout_ms` for the first. *has_more is true if it
 * stopped early, so that the caller may look to other things. */
bool mr_collector_read(mr_collector *collector, mr_reader *reader, int timeout_ms, bool *has_more,
                       mr_error *err);

/* Writes the results that were waiting for missing ones, and finishes the output. */
bool mr_collector_finish(mr_collector *collector, mr_error *err);

mr_tally mr_collector_tally(const mr_collector *collector);
