#include "worker/client/input/row_jobs.h"

#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/suggest.h"
#include "schemas/members.h"
#include "worker/client/input/row_template.h"

static const char *const text_fields[] = {"prompt", "input"};
static const char *const number_fields[] = {
    "max_tokens", "temperature",       "top_k", "top_p", "min_p", "presence_penalty", "frequency_penalty",
    "seed",       "repetition_penalty"};

typedef enum { VARIABLE, TEXT_FIELD, NUMBER_FIELD, ID, KEPT } role;

/* A column that is looked for. */
typedef struct {
    const char *name;
    role role;
    bool is_optional;
    char *column; /* what the latest table or row calls it; NULL if it has none */
} want;

struct mr_row_jobs {
    const mr_recipe *recipe;
    mr_row_template *row_template; /* whose variables are the first wants */
    want *wants;
    size_t n_wants, capacity;
    mr_str *cells;

    uint64_t names_hash; /* of the row that the wants were found in: the next most likely has the same */
    bool is_bound;
    mr_error lack; /* why that row would not do */
};

static void add_want(mr_row_jobs *jobs, const char *name, role its_role, bool is_optional) {
    jobs->wants = mr_grow(jobs->wants, &jobs->capacity, jobs->n_wants + 1, sizeof *jobs->wants);
    jobs->wants[jobs->n_wants++] = (want){name, its_role, is_optional, NULL};
}

static bool want_variables(mr_row_jobs *jobs, mr_error *err) {
    const mr_recipe *recipe = jobs->recipe;
    jobs->row_template =
        recipe->prompt_template
            ? mr_row_template_create(mr_str_of(recipe->prompt_template), "--prompt-template", err)
            : mr_row_template_create(mr_str_of(recipe->input_template), "--input-template", err);
    if (!jobs->row_template) return false;
    size_t count = 0;
    const mr_template_variable *variables = mr_row_template_variables(jobs->row_template, &count);
    for (size_t i = 0; i < count; i++) add_want(jobs, variables[i].name, VARIABLE, variables[i].is_optional);
    jobs->cells = mr_alloc(count, sizeof *jobs->cells);
    return true;
}

mr_row_jobs *mr_row_jobs_create(const mr_recipe *recipe, mr_error *err) {
    mr_row_jobs *jobs = mr_alloc(1, sizeof *jobs);
    jobs->recipe = recipe;
    if (!mr_recipe_has_template(recipe)) {
        for (size_t i = 0; i < MR_COUNT(text_fields); i++) add_want(jobs, text_fields[i], TEXT_FIELD, true);
        for (size_t i = 0; i < MR_COUNT(number_fields); i++)
            add_want(jobs, number_fields[i], NUMBER_FIELD, true);
    } else if (!want_variables(jobs, err)) {
        mr_row_jobs_destroy(jobs);
        return NULL;
    }
    add_want(jobs, recipe->id_column ? recipe->id_column : "id", ID, !recipe->id_column);
    for (size_t i = 0; i < json_array_size(recipe->kept_columns); i++)
        add_want(jobs, json_string_value(json_array_get(recipe->kept_columns, i)), KEPT, false);
    return jobs;
}

void mr_row_jobs_destroy(mr_row_jobs *jobs) {
    if (!jobs) return;
    for (size_t i = 0; i < jobs->n_wants; i++) free(jobs->wants[i].column);
    mr_row_template_destroy(jobs->row_template);
    free(jobs->wants);
    free(jobs->cells);
    free(jobs);
}

/* ---- Finding the columns ---- */

/* `is_row`: of one row, which may lack a column that is only kept. */
static bool find(want *w, json_t *columns, bool is_row, mr_error *err) {
    const char *column = mr_columns_find(columns, w->name, err);
    free(w->column);
    w->column = column ? mr_strdup(column) : NULL;
    if (column) return true;
    bool is_absent = err->status == MR_BAD_USAGE;
    if (w->is_optional ? is_absent || w->role == ID : is_absent && is_row && w->role == KEPT) return true;
    return w->role == ID     ? mr_fail_in(err, "--id-column")
           : w->role == KEPT ? mr_fail_in(err, "--keep-columns")
                             : false;
}

static bool lack_text(const mr_row_jobs *jobs, json_t *columns, mr_error *err) {
    (void)mr_columns_find(columns, jobs->wants[0].name, err);
    if (jobs->row_template) return false;
    return mr_fail(err, MR_BAD_USAGE,
                   "%s (to make jobs of other columns, give --prompt-template 'Classify: {{ name }}')",
                   err->message);
}

/* Finds all that it can, and fails for the first that it cannot. */
static bool bind(mr_row_jobs *jobs, json_t *columns, bool is_row, mr_error *err) {
    bool ok = true, has_text = false;
    for (size_t i = 0; i < jobs->n_wants; i++) {
        want *w = &jobs->wants[i];
        mr_error later;
        ok = find(w, columns, is_row, ok ? err : &later) && ok;
        has_text |= w->column && (w->role == VARIABLE || w->role == TEXT_FIELD);
    }
    return ok && (has_text || is_row || lack_text(jobs, columns, err));
}

static bool accepts(void *context, json_t *columns, json_t *used, mr_error *err) {
    mr_row_jobs *jobs = context;
    jobs->is_bound = false;
    bool ok = bind(jobs, columns, false, err);
    for (const want *w = jobs->wants; w < jobs->wants + jobs->n_wants; w++) {
        bool is_needed = w->role == TEXT_FIELD || (!w->is_optional && w->role != KEPT);
        if (w->column && is_needed) mr_json_set(used, w->column, json_true());
    }
    return ok;
}

mr_column_needs mr_row_jobs_needs(mr_row_jobs *jobs) {
    return (mr_column_needs){accepts, jobs};
}

/* In JSON these would be obeyed or refused, so they must not pass for data without a word. */
static void warn_of_near_fields(const mr_row_jobs *jobs, json_t *row) {
    static const char *const others[] = {"system", "messages",        "choices",
                                         "stop",   "response_format", "max_completion_tokens"};
    for (void *at = json_object_iter(row); at; at = json_object_iter_next(row, at)) {
        mr_suggestion near = {.typed = mr_str_of(json_object_iter_key(at))};
        bool is_used = false;
        for (const want *w = jobs->wants; w < jobs->wants + jobs->n_wants; w++)
            is_used |= mr_str_is(mr_str_of(w->column), near.typed.data);
        for (size_t i = 0; i < MR_COUNT(others); i++) mr_suggest(&near, others[i]);
        bool is_unread_field = near.best && near.distance == 0;
        near.best = NULL;
        for (size_t i = 0; i < MR_COUNT(number_fields); i++) mr_suggest(&near, number_fields[i]);
        if (is_used || !(is_unread_field || near.best)) continue;
        mr_log(MR_LOG_WARNING, "the column \"%.64s\" is only data, and sets nothing: %s%s%s", near.typed.data,
               is_unread_field ? "use a flag, or JSON Lines" : "did you mean \"",
               is_unread_field ? "" : near.best, is_unread_field ? "" : "\"?");
    }
}

static void bind_row(mr_row_jobs *jobs, json_t *row) {
    uint64_t hash = 0;
    for (void *at = json_object_iter(row); at; at = json_object_iter_next(row, at))
        hash = mr_hash(hash, json_object_iter_key(at), strlen(json_object_iter_key(at)));
    if (jobs->is_bound && hash == jobs->names_hash) return;
    jobs->lack.status = bind(jobs, row, true, &jobs->lack) ? MR_OK : MR_BAD_JOB;
    if (!jobs->is_bound && !jobs->row_template) warn_of_near_fields(jobs, row);
    jobs->names_hash = hash;
    jobs->is_bound = true;
}

/* ---- The job ---- */

static mr_str cell_of(const json_t *row, const want *w) {
    return w->column ? mr_json_str(json_object_get(row, w->column)) : (mr_str){0};
}

static void add_metadata(const mr_row_jobs *jobs, json_t *row, json_t *job) {
    bool has_list = jobs->recipe->kept_columns != NULL;
    json_t *kept = mr_json_made(has_list ? json_object() : json_copy(row));
    for (const want *w = jobs->wants; w < jobs->wants + jobs->n_wants; w++) {
        if (w->column && w->role == KEPT) mr_members_set(kept, w->column, cell_of(row, w));
        if (w->column && !has_list) json_object_del(kept, w->column);
    }
    if (json_object_size(kept) > 0) mr_members_set_object(job, "metadata", kept);
    json_decref(kept);
}

/* What is not a number stays text, for the job's decoder to refuse by name. */
static void set_number(json_t *job, const char *name, mr_str text) {
    json_t *number = json_loadb(text.data, text.size, JSON_DECODE_ANY, NULL);
    (json_is_number(number) && !memchr(text.data, 0, text.size) ? mr_members_set
                                                                : mr_members_set_text)(job, name, text);
    json_decref(number);
}

static bool add_field(json_t *job, const want *w, mr_str cell, mr_error *err) {
    mr_buf shown = {0};
    bool ok = mr_members_show(&shown, cell, err) || mr_fail_in(err, "%.64s", w->column);
    mr_str text = mr_buf_str(&shown);
    if (ok && w->role == ID) mr_members_set_text(job, "id", text);
    if (ok && w->role == TEXT_FIELD && text.size > 0) mr_members_set_text(job, w->name, text);
    if (ok && w->role == NUMBER_FIELD && mr_trim(text).size > 0) set_number(job, w->name, mr_trim(text));
    mr_buf_free(&shown);
    return ok;
}

static void add_message(mr_buf *list, const char *speaker, mr_str content) {
    mr_buf_printf(list, "%c{\"role\":\"%s\",\"content\":", list->size ? ',' : '[', speaker);
    mr_json_print_text(list, content);
    mr_buf_add_byte(list, '}');
}

static bool add_rendered(const mr_row_jobs *jobs, json_t *job, mr_error *err) {
    const mr_recipe *recipe = jobs->recipe;
    mr_buf text = {0}, messages = {0};
    bool ok = mr_row_template_render(jobs->row_template, jobs->cells, &text, err);
    if (ok && recipe->input_template) {
        mr_members_set_text(job, "input", mr_buf_str(&text));
    } else if (ok) {
        if (recipe->system) add_message(&messages, "system", mr_str_of(recipe->system));
        add_message(&messages, "user", mr_buf_str(&text));
        mr_buf_add_byte(&messages, ']');
        mr_members_set(job, "messages", mr_buf_str(&messages));
    }
    mr_buf_free(&text);
    mr_buf_free(&messages);
    return ok;
}

bool mr_row_jobs_make(mr_row_jobs *jobs, json_t *row, json_t *job, mr_error *err) {
    bind_row(jobs, row);
    add_metadata(jobs, row, job);
    for (size_t i = 0; i < jobs->n_wants; i++) {
        const want *w = &jobs->wants[i];
        mr_str cell = cell_of(row, w);
        if (w->role == VARIABLE) {
            jobs->cells[i] = cell;
        } else if (w->role != KEPT && cell.data && !add_field(job, w, cell, err)) {
            return false;
        }
    }
    size_t kept_bytes = mr_members_get(job, "metadata").size;
    if (kept_bytes > MR_MAX_METADATA_BYTES) {
        return mr_fail(err, MR_JOB_TOO_LONG,
                       "the columns for its metadata have %zu bytes, but the limit is %d: pick fewer with "
                       "--keep-columns",
                       kept_bytes, MR_MAX_METADATA_BYTES);
    }
    if (jobs->lack.status == MR_OK) return !jobs->row_template || add_rendered(jobs, job, err);
    *err = jobs->lack;
    return false;
}

bool mr_row_jobs_was_empty(const mr_row_jobs *jobs) {
    for (size_t i = 0; i < jobs->n_wants && jobs->wants[i].role == VARIABLE; i++) {
        mr_str cell = jobs->cells[i];
        if (cell.data && !mr_str_is(cell, "\"\"") && !mr_str_is(cell, "null")) return false;
    }
    return jobs->row_template != NULL;
}
