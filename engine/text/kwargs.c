#include "engine/text/kwargs.h"

#include <jansson.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"

#define DATE_KEY "strftime_now"

struct mr_kwargs {
    json_t *variables;
    bool has_date;
    struct tm date;
};

/* ---- Reading ---- */

/* Only a date that prints back the same is taken, since strptime and timegm let 31 February pass. */
static bool read_date(const json_t *value, struct tm *date, mr_error *err) {
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    const char *format = strchr(text, 'T') ? "%Y-%m-%dT%H:%M:%S" : "%Y-%m-%d";
    char again[sizeof "2025-03-01T09:30:00"];
    if (strptime(text, format, date)) {
        (void)timegm(date);
        size_t size = strftime(again, sizeof again, format, date);
        if (mr_str_equal((mr_str){again, size}, (mr_str){text, json_string_length(value)})) return true;
    }
    return mr_fail(err, MR_BAD_JOB,
                   "\"" DATE_KEY "\" is not a date: write it as \"2025-03-01\" or \"2025-03-01T09:30:00\"");
}

static bool read_kwargs(mr_kwargs *kwargs, mr_str text, mr_error *err) {
    static const char *const reserved[] = {"messages", "bos_token", "eos_token", "unk_token", "pad_token"};
    json_error_t error;
    kwargs->variables =
        json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (!json_is_object(kwargs->variables)) {
        return mr_fail(err, MR_BAD_JOB, "%s: give a JSON object, such as {\"enable_thinking\": false}",
                       kwargs->variables ? "it is not an object" : error.text);
    }
    for (size_t i = 0; i < MR_COUNT(reserved); i++) {
        if (!json_object_get(kwargs->variables, reserved[i])) continue;
        return mr_fail(err, MR_BAD_JOB, "\"%s\" cannot be set here: leave it out", reserved[i]);
    }
    const json_t *date = json_object_get(kwargs->variables, DATE_KEY);
    kwargs->has_date = date != NULL;
    return !date || read_date(date, &kwargs->date, err);
}

mr_kwargs *mr_kwargs_create(mr_str text, mr_error *err) {
    mr_kwargs *kwargs = mr_alloc(1, sizeof *kwargs);
    if (!text.data || read_kwargs(kwargs, text, err)) return kwargs;
    mr_kwargs_destroy(kwargs);
    return NULL;
}

void mr_kwargs_destroy(mr_kwargs *kwargs) {
    if (!kwargs) return;
    json_decref(kwargs->variables);
    free(kwargs);
}

uint64_t mr_kwargs_hash(const mr_kwargs *kwargs) {
    if (json_object_size(kwargs->variables) == 0) return 0;
    char *text = json_dumps(kwargs->variables, JSON_COMPACT | JSON_REAL_PRECISION(17));
    if (!text) mr_out_of_memory();
    uint64_t hash = mr_hash(0, text, strlen(text));
    free(text);
    return hash;
}

/* ---- As a template's values ---- */

static mrj_value value_of(mrj_run *run, json_t *json);

static mrj_value collection_of(mrj_run *run, json_t *json) {
    mrj_items items = {0};
    const char *key = NULL;
    json_t *member = NULL;
    mrj_enter(run);
    for (size_t i = 0; i < json_array_size(json); i++)
        mrj_push(run, &items, value_of(run, json_array_get(json, i)));
    json_object_foreach(json, key, member) {
        mrj_push(run, &items, mrj_job_string(run, mr_str_of(key)));
        mrj_push(run, &items, value_of(run, member));
    }
    mrj_leave(run);
    return mrj_collection(run, json_is_object(json) ? MRJ_DICT : MRJ_LIST, items);
}

static mrj_value value_of(mrj_run *run, json_t *json) {
    if (json_is_null(json)) return mrj_none();
    if (json_is_boolean(json)) return mrj_bool(json_is_true(json));
    if (json_is_string(json))
        return mrj_job_string(run, (mr_str){json_string_value(json), json_string_length(json)});
    if (!json_is_number(json)) return collection_of(run, json);
    mrj_value number =
        json_is_real(json) ? mrj_float(json_real_value(json)) : mrj_int(json_integer_value(json));
    number.from_job = true;
    return number;
}

void mr_kwargs_define(const mr_kwargs *kwargs, mrj_run *run, mrj_scope *scope) {
    if (kwargs->has_date) run->now = kwargs->date;
    if (!kwargs->variables) return;
    mrj_items pairs = collection_of(run, kwargs->variables).items;
    for (size_t i = 0; i < pairs.count; i += 2) {
        if (!mrj_is_named(pairs.at[i], DATE_KEY))
            mrj_put(run, &scope->variables, pairs.at[i], pairs.at[i + 1]);
    }
}
