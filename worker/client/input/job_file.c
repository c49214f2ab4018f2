#include "worker/client/input/job_file.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/log.h"
#include "schemas/job_defaults.h"
#include "worker/client/input/items.h"
#include "worker/client/input/row_jobs.h"

struct mr_job_file {
    const mr_recipe *recipe;
    mr_row_jobs *row_jobs;
    mr_items *items;
    bool has_rows;
    int64_t n_items;

    mr_file_job job;
    mr_buf text;
    mr_openai_request request; /* of the latest item, whose jobs are given one by one */
    bool is_openai;            /* as the latest item that could be read was: broken ones are answered alike */
    bool has_noted_model, has_noted_empty_row;
};

mr_job_file *mr_job_file_open(const char *path, const mr_recipe *recipe, mr_error *err) {
    mr_job_file *file = mr_alloc(1, sizeof *file);
    file->recipe = recipe;
    if ((file->row_jobs = mr_row_jobs_create(recipe, err))) {
        mr_items_options options = {recipe->separator, mr_row_jobs_needs(file->row_jobs),
                                    mr_recipe_has_template(recipe)};
        file->items = mr_items_open(path, &options, err);
    }
    if (!file->items) {
        mr_job_file_close(file);
        return NULL;
    }
    file->has_rows = mr_recipe_has_template(recipe) || mr_items_kind(file->items) == MR_KIND_CSV;
    if (!file->has_rows && recipe->kept_columns) {
        mr_log(MR_LOG_WARNING, "--keep-columns is not used: with no template, each job has its own metadata");
    }
    return file;
}

void mr_job_file_close(mr_job_file *file) {
    if (!file) return;
    mr_items_close(file->items);
    mr_row_jobs_destroy(file->row_jobs);
    mr_openai_request_free(&file->request);
    mr_buf_free(&file->text);
    free(file);
}

const mr_stream *mr_job_file_stream(const mr_job_file *file) {
    return mr_items_stream(file->items);
}

int64_t mr_job_file_estimate(const mr_job_file *file, int64_t n_read) {
    double share = mr_stream_share_read(mr_job_file_stream(file));
    return share > 0 ? (int64_t)MR_MIN((double)n_read / share, MR_MAX_BATCH_JOBS) : 0;
}

uint64_t mr_job_file_identity(const mr_job_file *file) {
    const mr_recipe *recipe = file->recipe;
    uint64_t identity = mr_stream_identity(mr_job_file_stream(file));
    json_t *all =
        json_pack("[s? s? s? s? O? O? i]", recipe->prompt_template, recipe->input_template, recipe->system,
                  recipe->id_column, recipe->kept_columns, recipe->defaults, recipe->separator.separator);
    char *text = json_dumps(all, JSON_COMPACT);
    if (identity && text) identity = mr_hash(identity, text, strlen(text));
    free(text);
    json_decref(all);
    return identity;
}

/* ---- From members to text ---- */

static bool has_fault(const mr_job_file *file) {
    return file->job.fault.status != MR_OK;
}

/* The first fault stands. */
static void note_fault(mr_job_file *file, const mr_error *fault) {
    if (!has_fault(file)) file->job.fault = *fault;
}

static void check_size(mr_job_file *file, size_t size) {
    if (size <= MR_MAX_JOB_BYTES || has_fault(file)) return;
    mr_error_set(&file->job.fault, MR_JOB_TOO_LONG, "the job has %zu bytes, and the limit is %d: shorten it",
                 size, MR_MAX_JOB_BYTES);
}

static void write_stub(mr_job_file *file, const json_t *members) {
    static const struct {
        const char *name;
        size_t most_bytes;
    } carried[] = {{"id", 8 * (size_t)MR_MAX_ID_BYTES}, {"metadata", 2 * (size_t)MR_MAX_METADATA_BYTES}};
    json_t *stub = mr_json_made(json_object());
    for (size_t i = 0; i < MR_COUNT(carried); i++) {
        mr_str json = mr_members_get(members, carried[i].name);
        if (json.data && json.size <= carried[i].most_bytes) mr_members_set(stub, carried[i].name, json);
    }
    mr_buf_truncate(&file->text, 0);
    mr_members_join(&file->text, stub);
    json_decref(stub);
}

/* `members` may be NULL if there is a fault. */
static void write_job(mr_job_file *file, json_t *members) {
    mr_buf_truncate(&file->text, 0);
    if (!has_fault(file)) mr_members_join(&file->text, members);
    check_size(file, file->text.size);
    if (has_fault(file)) write_stub(file, members);
    file->job.text = mr_buf_str(&file->text);
}

/* ---- Each kind of item ---- */

static void take_row(mr_job_file *file, const mr_item *item) {
    mr_error err;
    json_t *row = mr_members_split(item->json, &err), *job = mr_json_made(json_object());
    if (!row || !mr_row_jobs_make(file->row_jobs, row, job, &err)) note_fault(file, &err);
    if (!has_fault(file) && !file->has_noted_empty_row && mr_row_jobs_was_empty(file->row_jobs)) {
        mr_log(MR_LOG_WARNING,
               "%s %" PRId64 " has nothing in the template's columns: it runs, as do others like it",
               item->line ? "line" : "record", item->line ? item->line : file->n_items);
        file->has_noted_empty_row = true;
    }
    mr_job_apply_defaults(job, file->recipe->defaults);
    write_job(file, job);
    json_decref(row);
    json_decref(job);
}

static void take_request(mr_job_file *file, json_t *line) {
    mr_openai_request *request = &file->request;
    mr_error err;
    mr_openai_request_free(request);
    if (!mr_openai_read_batch_line(line, file->recipe->defaults, request, &err)) note_fault(file, &err);
    if (request->model.size > 0 && !file->has_noted_model) {
        mr_log(MR_LOG_INFO, "the file names the model %.100s, but the one that is loaded answers all of it",
               request->model.data);
        file->has_noted_model = true;
    }
    if (!has_fault(file)) {
        file->job.openai = (mr_openai_part){request->shape, 0, (int)json_array_size(request->jobs)};
        write_job(file, json_array_get(request->jobs, 0));
        return;
    }
    json_t *stub = mr_json_made(json_object());
    if (request->id.data) mr_members_set_text(stub, "id", request->id);
    write_job(file, stub);
    json_decref(stub);
}

static void rename_id(mr_job_file *file, json_t *job) {
    mr_error err;
    const char *column = mr_columns_find(job, file->recipe->id_column, &err);
    if (!column) {
        err.status = MR_BAD_JOB;
        note_fault(file, mr_error_prefix(&err, "--id-column"));
    } else if (strcmp(column, "id") != 0) {
        mr_json_set(job, "id", json_incref(json_object_get(job, column)));
        json_object_del(job, column);
    }
}

static bool mentions(mr_str json, const char *text) {
    return json.data && memmem(json.data, json.size, text, strlen(text));
}

/* A job that needs no change goes byte for byte, and so does one that is not JSON: its decoder says why. */
static void take_job(mr_job_file *file, const mr_item *item) {
    const mr_recipe *recipe = file->recipe;
    bool is_changed = json_object_size(recipe->defaults) > 0 || recipe->id_column || has_fault(file) ||
                      item->json.size > MR_MAX_JOB_BYTES;
    mr_error err;
    json_t *members = is_changed || file->is_openai || mentions(item->json, "\"body\"")
                          ? mr_members_split(item->json, &err)
                          : NULL;
    file->is_openai = members
                          ? mr_openai_is_batch_line(members)
                          : file->is_openai || (file->n_items == 1 && mentions(item->json, "\"custom_id\""));
    file->job.openai.count = file->is_openai;
    file->job.text = item->json;
    if (members && file->is_openai) {
        take_request(file, members);
    } else if (members ? is_changed : has_fault(file)) {
        check_size(file, item->json.size);
        if (members && recipe->id_column) rename_id(file, members);
        if (members) mr_job_apply_defaults(members, recipe->defaults);
        write_job(file, members);
    }
    json_decref(members);
}

mr_read_result mr_job_file_next(mr_job_file *file, int timeout_ms, const mr_file_job **job, mr_error *err) {
    mr_openai_part *part = &file->job.openai;
    *job = &file->job;
    if (part->index + 1 < part->count) {
        file->job.fault.status = MR_OK;
        write_job(file, json_array_get(file->request.jobs, (size_t)++part->index));
        return MR_READ_OK;
    }
    mr_item item;
    mr_read_result result = mr_items_next(file->items, timeout_ms, &item, err);
    if (result != MR_READ_OK) return result;
    file->n_items++;
    file->job =
        (mr_file_job){.line = item.line,
                      .number = mr_items_kind(file->items) == MR_KIND_JSON_LINES ? item.line : file->n_items,
                      .fault = item.fault};
    (file->has_rows ? take_row : take_job)(file, &item);
    if (has_fault(file) && !item.line) mr_error_prefix(&file->job.fault, "record %" PRId64, file->n_items);
    file->n_items += item.n_lost;
    return MR_READ_OK;
}
