/* Makes a job of each row of a table. With no template, the table must have a column named prompt or input,
 * and those that are named for a job's numbers, such as max_tokens, set them. */
#pragma once

#include "worker/client/input/recipe.h"

typedef struct mr_row_jobs mr_row_jobs;

mr_row_jobs *mr_row_jobs_create(const mr_recipe *recipe, mr_error *err);
void mr_row_jobs_destroy(mr_row_jobs *jobs);

mr_column_needs mr_row_jobs_needs(mr_row_jobs *jobs);

/* `row` and `job` are objects as members.h holds them. After a failure, `job` has what it could get of its id
 * and metadata. */
bool mr_row_jobs_make(mr_row_jobs *jobs, json_t *row, json_t *job, mr_error *err);

/* Whether each cell that the template took from the latest row was empty, as in a row of totals. */
bool mr_row_jobs_was_empty(const mr_row_jobs *jobs);
