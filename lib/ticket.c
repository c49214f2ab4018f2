#include "lib/ticket.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "schemas/result.h"

millrace_job *mr_ticket_create(mr_str json, const char *name) {
    millrace_job *job = mr_alloc(1, sizeof *job);
    *job = (millrace_job){.owners = 2,
                          .news = mr_queue_create(1),
                          .json = mr_str_copy(json),
                          .name = mr_str_copy(mr_str_of(name)),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    return job;
}

static void let_go(millrace_job *job) {
    if (atomic_fetch_sub(&job->owners, 1) > 1) return;
    mr_queue_destroy(job->news);
    mr_buf_free(&job->piece);
    mr_buf_free(&job->unread);
    mr_str_free(&job->result);
    pthread_mutex_destroy(&job->lock);
    free(job);
}

/* ---- The model's side ---- */

bool mr_ticket_is_abandoned(const millrace_job *job) {
    return job->owners == 1;
}

void mr_ticket_add_text(millrace_job *job, mr_str text) {
    pthread_mutex_lock(&job->lock);
    mr_buf_add_str(&job->unread, text);
    job->text_bytes += text.size;
    if (job->is_streamed) mr_queue_push(job->news, job);
    pthread_mutex_unlock(&job->lock);
}

void mr_ticket_finish(millrace_job *job, mr_codec *codec, const char *fingerprint,
                      const mr_completion *completion) {
    mr_result result = {.id = job->decoded.id.data ? job->decoded.id : job->name,
                        .metadata = job->decoded.metadata,
                        .fingerprint = fingerprint,
                        .completion = completion};
    mr_buf json = {0};
    mr_result_encode(codec, &result, &json);
    mr_job_free(&job->decoded);
    mr_str_free(&job->json);
    mr_str_free(&job->name);

    pthread_mutex_lock(&job->lock);
    mr_str text = completion->text;
    if (text.size > job->text_bytes)
        mr_buf_add(&job->unread, text.data + job->text_bytes, text.size - job->text_bytes);
    job->result = mr_buf_take(&json);
    pthread_mutex_unlock(&job->lock);
    mr_queue_push(job->news, job);
    let_go(job);
}

/* ---- The caller's side ---- */

/* Returns with the lock held, and says whether there is a result, or text if that is wanted. */
static bool await(millrace_job *job, bool wants_text, int timeout_ms) {
    int64_t end_ms = mr_clock_ms() + timeout_ms;
    pthread_mutex_lock(&job->lock);
    job->is_streamed = wants_text;
    while (!job->result.data && !(wants_text && job->unread.size)) {
        int64_t left_ms = timeout_ms < 0 ? MR_WAIT_FOREVER : MR_MAX(end_ms - mr_clock_ms(), 0);
        if (left_ms == 0) return false;
        pthread_mutex_unlock(&job->lock);
        mr_queue_pop(job->news, (int)left_ms);
        pthread_mutex_lock(&job->lock);
    }
    return true;
}

const char *millrace_job_result(millrace_job *job, int timeout_ms) {
    const char *result = await(job, false, timeout_ms) ? job->result.data : NULL;
    pthread_mutex_unlock(&job->lock);
    return result;
}

const char *millrace_job_text(millrace_job *job, int timeout_ms, size_t *size) {
    mr_buf_free(&job->piece);
    bool is_ready = await(job, true, timeout_ms);
    job->piece = job->unread;
    job->unread = (mr_buf){0};
    pthread_mutex_unlock(&job->lock);
    *size = job->piece.size;
    return is_ready ? mr_buf_str(&job->piece).data : NULL;
}

void millrace_job_free(millrace_job *job) {
    if (job) let_go(job);
}
