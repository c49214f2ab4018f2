/* Makes a test build of millrace crash, in the way that a job's prompt names. With CRASH_ON_ANY_JOB in the
 * environment, it stands for a broken machine. */
#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/pool.h"
#include "engine/engine.h"
#include "schemas/job.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker gives these names
__typeof__(mr_engine_submit) __real_mr_engine_submit, __wrap_mr_engine_submit;
__typeof__(mr_job_decode_record) __real_mr_job_decode_record, __wrap_mr_job_decode_record;

static void *read_forbidden_page(void *unused) {
    const volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    (void)*page;
    return unused;
}

static int recurse(const volatile int *depth) { // NOLINT(misc-no-recursion)
    volatile int deeper = *depth + 1;
    return deeper < 0 ? 0 : recurse(&deeper) + deeper;
}

static void *overflow_stack(void *unused) {
    mr_sleep_ms(20); /* while the worker starts other jobs */
    (void)recurse(&(int){0});
    return unused;
}

bool __wrap_mr_engine_submit(mr_engine *engine, mr_request *request, void *tag) {
    pthread_t thread;
    mr_error err;
    if (getenv("CRASH_ON_ANY_JOB")) return mr_thread_start(&thread, "crash", read_forbidden_page, NULL, &err);
    if (mr_str_is(request->prompt, "overflow the stack"))
        return mr_thread_start(&thread, "crash", overflow_stack, NULL, &err);
    return __real_mr_engine_submit(engine, request, tag);
}

bool __wrap_mr_job_decode_record(mr_codec *codec, mr_str value, mr_str header, mr_job *job, mr_error *err) {
    bool ok = __real_mr_job_decode_record(codec, value, header, job, err);
    if (mr_str_is(job->request.prompt, "abort while decoding")) abort();
    return ok;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
