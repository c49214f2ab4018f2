/* librdkafka uses C11's threads, which ThreadSanitizer does not see. A build with it gets these instead of
 * glibc's, whose types are those of POSIX threads under other names. */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <threads.h>

#include "base/alloc.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's own names are reserved

static int status(int cause) {
    if (cause == ETIMEDOUT) return thrd_timedout;
    return cause ? thrd_error : thrd_success;
}

typedef struct {
    thrd_start_t run;
    void *argument;
    int result;
} thread_start;

static void *run_thread(void *context) {
    thread_start *start = context;
    start->result = start->run(start->argument);
    return start;
}

int thrd_create(thrd_t *thread, thrd_start_t run, void *argument) {
    thread_start *start = mr_alloc(1, sizeof *start);
    *start = (thread_start){.run = run, .argument = argument};
    return status(pthread_create(thread, NULL, run_thread, start));
}

int thrd_join(thrd_t thread, int *result) {
    void *start = NULL;
    int cause = pthread_join(thread, &start);
    if (start && result) *result = ((thread_start *)start)->result;
    free(start);
    return status(cause);
}

void call_once(once_flag *flag, void (*run)(void)) {
    pthread_once((pthread_once_t *)flag, run);
}

int mtx_init(mtx_t *mutex, int type) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (type & mtx_recursive) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    return status(pthread_mutex_init((pthread_mutex_t *)mutex, &attributes));
}

int mtx_lock(mtx_t *mutex) {
    return status(pthread_mutex_lock((pthread_mutex_t *)mutex));
}

int mtx_unlock(mtx_t *mutex) {
    return status(pthread_mutex_unlock((pthread_mutex_t *)mutex));
}

int cnd_wait(cnd_t *condition, mtx_t *mutex) {
    return status(pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex));
}

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *until) {
    return status(pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, until));
}

void mtx_destroy(mtx_t *mutex) {
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizer gives these names
const char *__tsan_default_options(void), *__tsan_default_suppressions(void);

/* A report must fail the test. */
const char *__tsan_default_options(void) {
    return "halt_on_error=1";
}

/* librdkafka counts references with atomics that the sanitizer cannot see, so its own frees look like races.
 * Our callbacks on its threads are still checked. */
const char *__tsan_default_suppressions(void) {
    return "called_from_lib:librdkafka.so\nrace:^mtx_destroy$\ndeadlock:librdkafka.so\n";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
