#include "worker/client/input/row_template.h"

#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "engine/text/jinja/eval.h"
#include "schemas/members.h"

struct mr_row_template {
    const char *what;
    mrj_run parsing; /* owns the tree */
    mr_str source;
    mrj_node *statements;
    json_t *names; /* to whether each is optional */
    mr_template_variable *variables;
    size_t n_variables;
};

/* Jinja's own messages say that the line is a chat template's. */
static bool name_subject(const mr_row_template *self, const mrj_run *run, mr_error *err) {
    const char *cause = strstr(err->message, ": ");
    return mr_fail(err, err->status, "line %d of %s: %s", run->line, self->what,
                   cause ? cause + 2 : err->message);
}

/* ---- Variables ---- */

static void note(mr_row_template *self, const mrj_node *name, bool is_optional) {
    mr_str text = mr_str_copy(mr_marked_str(name->value.text));
    is_optional |= json_is_true(json_object_get(self->names, text.data));
    mr_json_set(self->names, text.data, json_boolean(is_optional));
    mr_str_free(&text);
}

static bool is_name(const mrj_node *node) {
    return node && node->kind == MRJ_NODE_NAME;
}

/* Turns row["a b"] into the variable "a b". */
static void lift_column(mrj_node *node) {
    if (node && node->kind == MRJ_NODE_ITEM && is_name(node->a) && mrj_is_named(node->a->value, "row") &&
        node->b->kind == MRJ_NODE_LITERAL && node->b->value.kind == MRJ_STRING) {
        *node = (mrj_node){
            .kind = MRJ_NODE_NAME, .line = node->line, .value = node->b->value, .next = node->next};
    }
}

static bool allows_undefined(const mrj_node *node) {
    const mrj_value name = node->value;
    if (node->kind == MRJ_NODE_FILTER) return mrj_is_named(name, "default") || mrj_is_named(name, "d");
    return node->kind == MRJ_NODE_TEST && (mrj_is_named(name, "defined") || mrj_is_named(name, "undefined"));
}

/* With `is_optional`, the nodes are what a statement assigns to, or what a test looks at. */
static void gather(mrj_run *run, mr_row_template *self, mrj_node *node, bool is_optional) {
    mrj_enter(run);
    for (; node; node = node->next) {
        lift_column(node);
        if (is_name(node) && !mrj_is_named(node->value, "loop")) note(self, node, is_optional);
        bool assigns =
            node->kind == MRJ_NODE_SET || node->kind == MRJ_NODE_FOR || node->kind == MRJ_NODE_MACRO;
        bool is_function = node->kind == MRJ_NODE_CALL && is_name(node->a);
        if (!is_function)
            gather(run, self, node->a,
                   assigns || allows_undefined(node) || (is_optional && node->kind == MRJ_NODE_TUPLE));
        mrj_node *const others[] = {node->b, node->c, node->d, node->e};
        for (size_t i = 0; i < MR_COUNT(others); i++) gather(run, self, others[i], false);
    }
    mrj_leave(run);
}

static void parse(mrj_run *run, void *context) {
    mr_row_template *self = context;
    self->statements = (mrj_node *)mrj_parse(run, self->source); /* no one else has the tree */
    gather(run, self, self->statements, false);
}

static bool read_source(mr_row_template *self, mr_error *err) {
    if (self->source.size > MR_MAX_TEMPLATE_BYTES || !mr_utf8_is_valid(self->source)) {
        return mr_fail(err, MR_BAD_USAGE, "%s must be UTF-8, and within %d bytes", self->what,
                       MR_MAX_TEMPLATE_BYTES);
    }
    if (!mrj_try(&self->parsing, parse, self, err)) {
        name_subject(self, &self->parsing, err);
        return mr_fail(err, MR_BAD_USAGE, "%s (a column of any name is {{ row[\"Its name\"] }})",
                       err->message);
    }
    self->variables = mr_alloc(json_object_size(self->names), sizeof *self->variables);
    for (void *at = json_object_iter(self->names); at; at = json_object_iter_next(self->names, at)) {
        self->variables[self->n_variables++] =
            (mr_template_variable){json_object_iter_key(at), json_is_true(json_object_iter_value(at))};
    }
    return self->n_variables > 0 ||
           mr_fail(err, MR_BAD_USAGE, "%s names no column: put one in double braces, as in {{ review }}",
                   self->what);
}

mr_row_template *mr_row_template_create(mr_str source, const char *what, mr_error *err) {
    mr_row_template *self = mr_alloc(1, sizeof *self);
    self->what = what;
    self->source = mr_str_copy(source);
    self->names = mr_json_made(json_object());
    if (read_source(self, err)) return self;
    err->status = MR_BAD_USAGE;
    mr_row_template_destroy(self);
    return NULL;
}

void mr_row_template_destroy(mr_row_template *row_template) {
    if (!row_template) return;
    mrj_run_free(&row_template->parsing);
    mr_str_free(&row_template->source);
    json_decref(row_template->names);
    free(row_template->variables);
    free(row_template);
}

const mr_template_variable *mr_row_template_variables(const mr_row_template *row_template, size_t *count) {
    *count = row_template->n_variables;
    return row_template->variables;
}

/* ---- Rendering ---- */

typedef struct {
    const mr_row_template *self;
    json_t *values; /* by name */
    mr_marked output;
} rendering;

static mrj_value convert(mrj_run *run, json_t *value) {
    mrj_items items = {0};
    if (json_is_string(value)) return mrj_string(mr_unmarked(mr_json_str(value)));
    if (json_is_integer(value)) return mrj_int(json_integer_value(value));
    if (json_is_real(value)) return mrj_float(json_real_value(value));
    if (json_is_boolean(value)) return mrj_bool(json_is_true(value));
    if (json_is_null(value)) return mrj_none();
    for (size_t i = 0; i < json_array_size(value); i++)
        mrj_push(run, &items, convert(run, json_array_get(value, i)));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        mrj_push(run, &items, mrj_literal(json_object_iter_key(at)));
        mrj_push(run, &items, convert(run, json_object_iter_value(at)));
    }
    return mrj_collection(run, json_is_array(value) ? MRJ_LIST : MRJ_DICT, items);
}

static void render(mrj_run *run, void *context) {
    rendering *job = context;
    mrj_scope *scope = mrj_scope_begin(run, NULL);
    scope->variables = convert(run, job->values).items;
    job->output = mrj_render(run, scope, job->self->statements);
}

static json_t *parse_cell(mr_str json, mr_error *err) {
    if (mr_str_is(json, "null")) return mr_json_bytes(MR_STR(""));
    bool is_number = json.data[0] == '-' || (json.data[0] >= '0' && json.data[0] <= '9');
    return is_number ? mr_json_utf8(json) : mr_members_parse(json, err);
}

bool mr_row_template_render(const mr_row_template *row_template, const mr_str *cells, mr_buf *out,
                            mr_error *err) {
    rendering job = {.self = row_template, .values = mr_json_made(json_object())};
    bool ok = true;
    for (size_t i = 0; ok && i < row_template->n_variables; i++) {
        const mr_template_variable *variable = &row_template->variables[i];
        if (!cells[i].data || (variable->is_optional && mr_str_is(cells[i], "null"))) continue;
        json_t *value = parse_cell(cells[i], err);
        if (value) mr_json_set(job.values, variable->name, value);
        ok = value || mr_fail_in(err, "%.64s", variable->name);
    }
    mrj_run run = {.line = 1, .now = {.tm_year = 70, .tm_mday = 1}};
    ok = ok && (mrj_try(&run, render, &job, err) || name_subject(row_template, &run, err));
    if (ok) mr_buf_add_str(out, mr_marked_str(job.output));
    mrj_run_free(&run);
    json_decref(job.values);
    return ok;
}
