/* A job's meeting place: its model's threads put text and a result in, and the caller takes them out. Each
 * side lets go when it is done, and the last one frees it, so neither ever waits for the other. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/queue.h"
#include "lib/millrace.h"
#include "schemas/job.h"

struct millrace_job {
    atomic_int owners;
    mr_queue *news; /* holds an item if something has changed since the caller last looked */

    /* The model's. */
    TAILQ_ENTRY(millrace_job) link; /* among the waiting, then among the running */
    mr_str json, name;
    mr_job decoded;
    bool is_withdrawn;

    mr_buf piece; /* the caller's: the text that it read last */

    pthread_mutex_t lock; /* for what follows */
    mr_buf unread;
    size_t text_bytes; /* read or not */
    bool is_streamed;  /* the caller wants to be woken for text */
    mr_str result;     /* absent until the job is finished */
};

typedef TAILQ_HEAD(mr_ticket_list, millrace_job) mr_ticket_list;

millrace_job *mr_ticket_create(mr_str json, const char *name);

/* Whether the caller has freed it. */
bool mr_ticket_is_abandoned(const millrace_job *job);

void mr_ticket_add_text(millrace_job *job, mr_str text);

/* Hands the result over, along with any of its text that was not added, and lets go of the job. */
void mr_ticket_finish(millrace_job *job, mr_codec *codec, const char *fingerprint,
                      const mr_completion *completion);
