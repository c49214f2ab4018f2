/* Lets many threads share an engine, which takes calls from only one:
 *
 *     callers -> waiting -> [the dispatcher: decode] -> engine -> [the dispatcher: encode] -> each job's
 * ticket
 *
 * It does for a caller what worker/runner.h does for Kafka. */
#pragma once

#include "cli/policy_flags.h"
#include "lib/ticket.h"

typedef struct mr_dispatcher mr_dispatcher;

/* Takes the engine, even if it fails. `policy` outlives it. */
mr_dispatcher *mr_dispatcher_create(mr_engine *engine, mr_policy policy, mr_error *err);
/* Once the run has ended. Finishes the jobs that are left as cancelled. */
void mr_dispatcher_destroy(mr_dispatcher *dispatcher);

/* The dispatcher's thread: returns once it is stopped. */
void mr_dispatcher_run(mr_dispatcher *dispatcher);

/* Any thread may call these. */
void mr_dispatcher_add(mr_dispatcher *dispatcher, millrace_job *job);
void mr_dispatcher_stop(mr_dispatcher *dispatcher);
