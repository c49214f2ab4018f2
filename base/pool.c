#include "base/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"

/* Longer than the serial stretch between two steps of the engine, so a busy pool never sleeps. */
#define SPIN_NS 300000
#define SPINS_PER_YIELD 256

typedef struct {
    mr_pool *pool;
    pthread_t handle;
    int index;
} worker;

struct mr_pool {
    /* Tasks not yet taken. Whoever lowers it from a positive value owns tasks, and until those are
     * finished the run cannot end, so the fields that describe the run hold still. */
    alignas(MR_CACHE_LINE) atomic_int untaken;
    alignas(MR_CACHE_LINE) atomic_int unfinished;
    alignas(MR_CACHE_LINE) atomic_uint runs; /* what idle threads watch, and sleep on */
    atomic_int sleepers;
    atomic_bool stopping;
    mr_task *task;
    void *context;
    int n_tasks;
    int n_threads, shares;
    worker *workers;
    alignas(MR_CACHE_LINE) int64_t parallel_ns;
};

static void relax(unsigned spins) {
    if (spins % SPINS_PER_YIELD == 0) sched_yield(); /* whoever we wait for may need this core */
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* A thread takes half of its share of what is left. So its early tasks are neighbours, whose memory it has
 * prefetched, the last ones even the threads out, and the counter changes hands seldom. */
static void take_tasks(mr_pool *pool, int thread) {
    int finished = 0;
    for (int seen; (seen = atomic_load(&pool->untaken)) > 0;) {
        const int wanted = MR_MAX(1, seen / pool->shares), had = atomic_fetch_sub(&pool->untaken, wanted);
        for (int left = had; left > 0 && left > had - wanted; left--, finished++)
            pool->task(pool->context, pool->n_tasks - left, thread);
    }
    if (finished) atomic_fetch_sub(&pool->unfinished, finished);
}

static void await_run(mr_pool *pool, unsigned seen) {
    int64_t sleep_at_ns = mr_clock_ns() + SPIN_NS;
    for (unsigned spins = 1; atomic_load(&pool->runs) == seen; spins++) {
        relax(spins);
        if (spins % SPINS_PER_YIELD != 0 || mr_clock_ns() < sleep_at_ns) continue;
        atomic_fetch_add(&pool->sleepers, 1);
        syscall(SYS_futex, &pool->runs, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
        atomic_fetch_sub(&pool->sleepers, 1);
    }
}

static void announce_run(mr_pool *pool) {
    atomic_fetch_add(&pool->runs, 1);
    if (atomic_load(&pool->sleepers) > 0) {
        syscall(SYS_futex, &pool->runs, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    }
}

static void *work(void *argument) {
    worker *self = argument;
    for (;;) {
        unsigned seen = atomic_load(&self->pool->runs);
        if (atomic_load(&self->pool->stopping)) return NULL;
        take_tasks(self->pool, self->index);
        await_run(self->pool, seen);
    }
}

void mr_pool_run(mr_pool *pool, int n_tasks, mr_task *task, void *context) {
    if (n_tasks <= 1) {
        if (n_tasks == 1) task(context, 0, 0);
        return;
    }
    pool->parallel_ns -= mr_clock_ns();
    pool->task = task;
    pool->context = context;
    pool->n_tasks = n_tasks;
    atomic_store(&pool->unfinished, n_tasks);
    atomic_store(&pool->untaken, n_tasks);
    announce_run(pool);
    take_tasks(pool, 0);
    for (unsigned spins = 1; atomic_load(&pool->unfinished) > 0; spins++) relax(spins);
    pool->parallel_ns += mr_clock_ns();
}

int64_t mr_pool_parallel_ns(const mr_pool *pool) {
    return pool->parallel_ns;
}

typedef struct {
    void *(*run)(void *);
    void *argument;
} thread_start;

static void *run_with_signal_stack(void *context) {
    thread_start start = *(thread_start *)context;
    free(context);
    stack_t own = {.ss_sp = mr_alloc(1, MR_SIGNAL_STACK_BYTES), .ss_size = MR_SIGNAL_STACK_BYTES}, before;
    (void)sigaltstack(&own, &before);
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) mr_out_of_memory();
    uselocale(plain);
    void *result = start.run(start.argument);
    uselocale(LC_GLOBAL_LOCALE);
    freelocale(plain);
    (void)sigaltstack(&before, NULL);
    free(own.ss_sp);
    return result;
}

bool mr_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                     mr_error *err) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < MR_COUNT(faults); i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    thread_start *start = mr_alloc(1, sizeof *start);
    *start = (thread_start){run, argument};
    int cause = pthread_create(thread, NULL, run_with_signal_stack, start);
    if (cause) free(start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause) return mr_fail(err, MR_SYSTEM, "cannot start a thread: %s: lower --threads", strerror(cause));
    pthread_setname_np(*thread, name);
    return true;
}

mr_pool *mr_pool_create(int n_threads, mr_error *err) {
    mr_pool *pool = aligned_alloc(alignof(mr_pool), sizeof *pool);
    if (!pool) mr_out_of_memory();
    *pool = (mr_pool){
        .n_threads = 1, .shares = 2 * n_threads, .workers = mr_alloc((size_t)n_threads, sizeof(worker))};
    for (; pool->n_threads < n_threads; pool->n_threads++) {
        worker *next = &pool->workers[pool->n_threads];
        *next = (worker){.pool = pool, .index = pool->n_threads};
        if (!mr_thread_start(&next->handle, "mr-compute", work, next, err)) {
            mr_pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void mr_pool_destroy(mr_pool *pool) {
    if (!pool) return;
    atomic_store(&pool->stopping, true);
    announce_run(pool);
    for (int i = 1; i < pool->n_threads; i++) pthread_join(pool->workers[i].handle, NULL);
    free(pool->workers);
    free(pool);
}

int mr_pool_size(const mr_pool *pool) {
    return pool->n_threads;
}
