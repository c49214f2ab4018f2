/* Jinja, as Hugging Face sets it up for chat templates. engine/text/chat.h is the door to this folder.
 *
 *     source -> lexer -> parser -> syntax tree -> evaluator -> text
 *                                                    |
 *                                     operators, access, builtins -> values
 *
 * Parsing is one run, and each rendering another. A run owns all the memory that it hands out, so an
 * error can leave from any depth by longjmp and leak nothing. Nothing here may call malloc itself. */
#pragma once

#include <setjmp.h>
#include <stddef.h>
#include <time.h>

#include "base/error.h"

/* Starts as {0}. */
typedef struct {
    struct mrj_block *blocks;
    size_t memory_bytes, steps;
    int depth;
    int line;                       /* of the template, for errors */
    struct mrj_scope *spare_scopes; /* the evaluator's, for reuse */
    struct tm now;                  /* what strftime_now prints */
    mr_error *err;
    jmp_buf escape;
} mrj_run;

/* Calls `work`. False if it failed: with MR_JOB_TOO_LONG at a limit, and else with MR_BAD_JOB. */
bool mrj_try(mrj_run *run, void (*work)(mrj_run *run, void *context), void *context, mr_error *err);
void mrj_run_free(mrj_run *run);

/* Ends the run with "line N of the chat template: <message>". */
MR_PRINTF(2) _Noreturn void mrj_fail(mrj_run *run, const char *format, ...);
/* Ends the run with the error that is already in run->err. */
_Noreturn void mrj_escape(mrj_run *run);
_Noreturn void mrj_past_limit(mrj_run *run, int limit, const char *unit);

/* Zeroed, and valid until the run is freed. */
__attribute__((returns_nonnull)) void *mrj_alloc(mrj_run *run, size_t count, size_t size);

/* Every loop whose length the template or the job decides pays for itself with one of these. */
void mrj_charge(mrj_run *run, size_t steps);
void mrj_charge_bytes(mrj_run *run, size_t bytes);

/* Every recursion goes through this pair. */
void mrj_enter(mrj_run *run);
void mrj_leave(mrj_run *run);

/* The arguments for "%.*s" that quote the start of an mr_str or an mr_marked. */
#define MRJ_QUOTE(text) (int)((text).size < 60 ? (text).size : 60), (text).data
