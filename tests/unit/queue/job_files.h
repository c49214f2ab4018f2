/* Reads a file of jobs, and shows them as text. */
#pragma once

#include <inttypes.h>

#include "base/alloc.h"
#include "tests/unit/queue/memory_file.h"
#include "worker/client/input/job_file.h"

/* "line:text " for each job, with "!message " after one that has a fault; or else the error. A long text
 * shows its size. Release it with free(). */
static inline char *show_jobs(mr_str content, const mr_recipe *recipe) {
    memory_file source = memory_file_of(content);
    mr_error err;
    mr_buf seen = {0};
    mr_job_file *file = mr_job_file_open(source.path, recipe, &err);
    if (!file) mr_buf_printf(&seen, "refused: %s", err.message);
    for (const mr_file_job *job; file && mr_job_file_next(file, -1, &job, &err) == MR_READ_OK;) {
        mr_buf_printf(&seen, "%" PRId64 ":", job->line);
        if (job->text.size > 1000) mr_buf_printf(&seen, "%zu ", job->text.size);
        if (job->text.size <= 1000) mr_buf_printf(&seen, "%.*s ", (int)job->text.size, job->text.data);
        if (job->fault.status != MR_OK) mr_buf_printf(&seen, "!%s ", job->fault.message);
    }
    mr_job_file_close(file);
    close(source.fd);
    return (char *)mr_buf_take(&seen).data;
}

/* In `expected`, ` stands for a double quote and * for any text. */
static inline bool matches(const char *seen, const char *expected) {
    for (; *expected != '*'; seen++, expected++) {
        if (*seen != (*expected == '`' ? '"' : *expected)) return false;
        if (!*seen) return true;
    }
    while (!matches(seen, expected + 1)) {
        if (!*seen++) return false;
    }
    return true;
}

static inline void expect_bytes(mr_str content, const mr_recipe *recipe, const char *expected) {
    char *seen = show_jobs(content, recipe);
    if (!matches(seen, expected)) fail_msg("%.200s\ngave   %s\nand not %s", content.data, seen, expected);
    free(seen);
}

/* Here ` stands for a double quote in `content` too. */
static inline void expect_jobs(const char *content, const mr_recipe *recipe, const char *expected) {
    char *text = mr_strdup(content);
    for (char *at = text; (at = strchr(at, '`'));) *at = '"';
    expect_bytes(mr_str_of(text), recipe, expected);
    free(text);
}
