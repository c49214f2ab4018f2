/* The flags that say how a file's rows become jobs, for batch and submit. */
#pragma once

#include "cli/flags.h"
#include "worker/client/input/job_file.h"

/* Starts as {0}. */
typedef struct {
    mr_recipe recipe;
    const char *template_file, *system_file, *kept_columns, *separator;
    bool is_dry_run;
    mr_buf template_text, system_text;
} mr_file_flags;

/* Starts as {0}. A number is text here, so that one that was not given can be told apart. */
typedef struct {
    const char *max_tokens, *temperature, *top_k, *top_p, *min_p, *presence_penalty, *frequency_penalty;
    const char *repetition_penalty, *seed;
    const char *choices, *json_schema, *others;
    mr_flag_list stops;
    bool logprobs, truncate;
} mr_default_flags;

mr_flag_group mr_file_flag_group(mr_file_flags *flags);
mr_flag_group mr_default_flag_group(mr_default_flags *flags);
void mr_file_flags_free(mr_file_flags *flags, mr_default_flags *defaults);

/* An object as members.h holds it, which a job can take. */
json_t *mr_default_flags_resolve(const mr_default_flags *flags, bool embeds, mr_error *err);

/* "a, b" or ["a", "b"], as a list of strings. */
json_t *mr_flag_parse_names(const char *flag, const char *text, mr_error *err);

/* A shell passes '\n' on as it is. `text` may be NULL. */
void mr_flag_warn_of_escapes(const char *flag, const char *text);

/* Call it once. The file lasts no longer than `flags`. */
mr_job_file *mr_cli_open_jobs(const char *path, mr_file_flags *flags, const mr_default_flags *defaults,
                              mr_error *err);
