/* chat_template_kwargs: a JSON object whose members become variables of a chat template. Their text, keys
 * included, is marked as a job's. The member "strftime_now" is no variable: it sets the date that the
 * function of that name prints, as 2025-03-01 or 2025-03-01T09:30:00. */
#pragma once

#include "engine/text/jinja/scope.h"

typedef struct mr_kwargs mr_kwargs;

/* An absent `text` is an empty object. Fails with MR_BAD_JOB on one that is not an object, that has a wrong
 * date, or that sets the messages or a token. */
mr_kwargs *mr_kwargs_create(mr_str text, mr_error *err);
void mr_kwargs_destroy(mr_kwargs *kwargs);

/* The same however the JSON was spaced, and 0 if there are none. */
uint64_t mr_kwargs_hash(const mr_kwargs *kwargs);

/* Copies them into the run. */
void mr_kwargs_define(const mr_kwargs *kwargs, mrj_run *run, mrj_scope *scope);
