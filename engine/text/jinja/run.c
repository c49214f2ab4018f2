#include "engine/text/jinja/run.h"

#include <stdalign.h>
#include <stdarg.h>

#include "base/alloc.h"
#include "base/buf.h"

enum { BLOCK_BYTES = 16384, BYTES_PER_STEP = 16 };

typedef struct mrj_block {
    struct mrj_block *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
} block;

bool mrj_try(mrj_run *run, void (*work)(mrj_run *run, void *context), void *context, mr_error *err) {
    run->err = err;
    if (setjmp(run->escape)) return false;
    work(run, context);
    return true;
}

void mrj_run_free(mrj_run *run) {
    while (run->blocks) {
        block *next = run->blocks->next;
        free(run->blocks);
        run->blocks = next;
    }
}

void mrj_escape(mrj_run *run) {
    longjmp(run->escape, 1);
}

void mrj_fail(mrj_run *run, const char *format, ...) {
    mr_buf text = {0};
    va_list args;
    va_start(args, format);
    mr_buf_vprintf(&text, format, args);
    va_end(args);
    mr_error_set(run->err, MR_BAD_JOB, "line %d of the chat template: %s", run->line, text.data);
    mr_buf_free(&text);
    mrj_escape(run);
}

void mrj_past_limit(mrj_run *run, int limit, const char *unit) {
    mr_error_set(run->err, MR_JOB_TOO_LONG,
                 "line %d of the chat template: it needs more than the limit of %d %s", run->line, limit,
                 unit);
    mrj_escape(run);
}

/* The first block is the one being filled, so a large allocation's own block goes behind it. */
static block *add_block(mrj_run *run, size_t bytes) {
    bool large = bytes > BLOCK_BYTES / 4;
    size_t size = large ? bytes : BLOCK_BYTES;
    block *added = mr_alloc(1, sizeof *added + size);
    block **link = large && run->blocks ? &run->blocks->next : &run->blocks;
    added->size = size;
    added->next = *link;
    *link = added;
    return added;
}

void *mrj_alloc(mrj_run *run, size_t count, size_t size) {
    size_t bytes = MR_ROUND_UP(MR_MIN(count, MR_MAX_TEMPLATE_MEMORY_BYTES + 1) * size, alignof(max_align_t));
    run->memory_bytes += bytes;
    if (run->memory_bytes > MR_MAX_TEMPLATE_MEMORY_BYTES) {
        mrj_past_limit(run, MR_MAX_TEMPLATE_MEMORY_BYTES, "bytes of memory");
    }
    block *from = run->blocks;
    if (!from || from->size - from->used < bytes) from = add_block(run, bytes);
    from->used += bytes;
    return from->bytes + from->used - bytes;
}

void mrj_charge(mrj_run *run, size_t steps) {
    run->steps += steps;
    if (run->steps > MR_MAX_TEMPLATE_STEPS) mrj_past_limit(run, MR_MAX_TEMPLATE_STEPS, "steps");
}

void mrj_charge_bytes(mrj_run *run, size_t bytes) {
    mrj_charge(run, 1 + bytes / BYTES_PER_STEP);
}

void mrj_enter(mrj_run *run) {
    mrj_charge(run, 1);
    if (++run->depth > MR_MAX_TEMPLATE_DEPTH) mrj_past_limit(run, MR_MAX_TEMPLATE_DEPTH, "levels of nesting");
}

void mrj_leave(mrj_run *run) {
    run->depth--;
}
