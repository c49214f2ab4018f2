/* Fields that a job gets unless it has its own. Both are objects as members.h holds them. */
#pragma once

#include "schemas/members.h"

/* A default also yields to a field of the job's that means the same, or that it could not be used with.
 * `defaults` may be NULL. */
void mr_job_apply_defaults(json_t *job, json_t *defaults);
