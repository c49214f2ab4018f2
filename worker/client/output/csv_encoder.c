#include <string.h>

#include "base/alloc.h"
#include "worker/client/output/csv_cell.h"
#include "worker/client/output/encoder.h"

enum { MOST_HELD_BYTES = 4 << 20 };

/* A result is flattened into its own fields, and those of three objects in it. */
typedef enum { OWN, METADATA, SCORES, ERROR, N_GROUPS } group;

static const char *const group_names[N_GROUPS] = {NULL, "metadata", "scores", "error"};
static const char *const left_out[] = {"cached_tokens", "fingerprint", "timings"};
static const char *const last_fields[] = {"finish_reason", "prompt_tokens", "completion_tokens"};

typedef struct {
    json_t *groups[N_GROUPS]; /* as members.h holds them */
} flat_result;

typedef struct {
    group group;
    char *key, *title;
} column;

typedef struct {
    mr_encoder encoder;
    char separator;
    mr_buf held;      /* lines, until the columns are settled */
    flat_result seen; /* all of their keys */
    column *columns;
    size_t n_columns, capacity;
    mr_buf cell;
} csv_encoder;

static flat_result flatten(mr_str line) {
    mr_error err;
    flat_result flat = {{mr_members_split(line, &err)}};
    for (group g = OWN; g < N_GROUPS; g++) {
        if (g != OWN)
            flat.groups[g] = mr_members_split(mr_members_get(flat.groups[OWN], group_names[g]), &err);
        if (g != OWN && flat.groups[g]) json_object_del(flat.groups[OWN], group_names[g]);
        if (!flat.groups[g]) flat.groups[g] = mr_json_made(json_object());
    }
    for (size_t i = 0; i < MR_COUNT(left_out); i++) json_object_del(flat.groups[OWN], left_out[i]);
    const char *name = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe(flat.groups[OWN], next, name, value) {
        if (mr_str_is(mr_json_str(value), "null")) json_object_del(flat.groups[OWN], name);
    }
    return flat;
}

static void free_flat(flat_result *flat) {
    for (group g = OWN; g < N_GROUPS; g++) json_decref(flat->groups[g]);
}

/* ---- Rows ---- */

static void add_extra(csv_encoder *self, const flat_result *rest, mr_buf *out) {
    json_t *extra = rest->groups[OWN];
    for (group g = METADATA; g < N_GROUPS; g++) {
        if (json_object_size(rest->groups[g]) > 0)
            mr_members_set_object(extra, group_names[g], rest->groups[g]);
    }
    mr_buf_truncate(&self->cell, 0);
    if (json_object_size(extra) > 0) mr_members_join(&self->cell, extra);
    mr_csv_add_cell(out, mr_buf_str(&self->cell));
}

static void add_row(csv_encoder *self, mr_str line, mr_buf *out) {
    flat_result flat = flatten(line);
    for (const column *c = self->columns; c < self->columns + self->n_columns; c++) {
        mr_error err;
        mr_buf_truncate(&self->cell, 0);
        (void)mr_members_show(&self->cell, mr_members_get(flat.groups[c->group], c->key), &err);
        mr_csv_add_cell(out, mr_buf_str(&self->cell));
        mr_buf_add_byte(out, self->separator);
        json_object_del(flat.groups[c->group], c->key);
    }
    add_extra(self, &flat, out);
    mr_buf_add_byte(out, '\n');
    free_flat(&flat);
}

/* ---- Columns ---- */

static void add_column(csv_encoder *self, group g, const char *key, const char *prefix) {
    self->columns = mr_grow(self->columns, &self->capacity, self->n_columns + 1, sizeof *self->columns);
    self->columns[self->n_columns++] = (column){g, mr_strdup(key), mr_sprintf("%s%s", prefix, key)};
}

static void add_group(csv_encoder *self, group g, const char *prefix) {
    json_t *keys = self->seen.groups[g];
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at))
        add_column(self, g, json_object_iter_key(at), prefix);
}

static void choose_columns(csv_encoder *self) {
    json_t *own = self->seen.groups[OWN];
    bool has_text = json_object_del(own, "text") == 0 || !json_object_get(own, "embedding");
    json_object_del(own, "id");
    for (size_t i = 0; i < MR_COUNT(last_fields); i++) json_object_del(own, last_fields[i]);
    add_column(self, OWN, "id", "");
    add_group(self, METADATA, "");
    if (has_text) add_column(self, OWN, "text", "");
    add_group(self, SCORES, "score_");
    add_group(self, OWN, "");
    for (size_t i = 0; i < MR_COUNT(last_fields); i++) add_column(self, OWN, last_fields[i], "");
    add_column(self, ERROR, "code", "error_");
    add_column(self, ERROR, "message", "error_");
}

/* A user's column gives way to one of the result's with the same name. */
static void part_titles(csv_encoder *self) {
    json_t *taken = mr_json_made(json_pack("{sn}", "extra"));
    for (const column *c = self->columns; c < self->columns + self->n_columns; c++) {
        if (c->group != METADATA) mr_json_set(taken, c->title, json_null());
    }
    for (column *c = self->columns; c < self->columns + self->n_columns; c++) {
        while (c->group == METADATA && json_object_get(taken, c->title)) {
            char *longer = mr_sprintf("metadata_%s", c->title);
            free(c->title);
            c->title = longer;
        }
        mr_json_set(taken, c->title, json_null());
    }
    json_decref(taken);
}

static void begin(csv_encoder *self, mr_buf *out) {
    choose_columns(self);
    part_titles(self);
    for (const column *c = self->columns; c < self->columns + self->n_columns; c++) {
        mr_csv_add_cell(out, mr_str_of(c->title));
        mr_buf_add_byte(out, self->separator);
    }
    mr_buf_add_text(out, "extra\n");
    for (const char *line = mr_buf_str(&self->held).data, *end; (end = strchr(line, '\n')); line = end + 1)
        add_row(self, (mr_str){line, (size_t)(end - line)}, out);
    mr_buf_free(&self->held);
}

static void add(mr_encoder *encoder, mr_str line, mr_buf *out) {
    csv_encoder *self = (csv_encoder *)encoder;
    if (self->columns) {
        add_row(self, line, out);
        return;
    }
    mr_buf_add_str(&self->held, line);
    mr_buf_add_byte(&self->held, '\n');
    flat_result flat = flatten(line);
    for (group g = OWN; g < N_GROUPS; g++) json_object_update(self->seen.groups[g], flat.groups[g]);
    if (json_object_size(flat.groups[ERROR]) == 0 || self->held.size > MOST_HELD_BYTES) begin(self, out);
    free_flat(&flat);
}

static void flush(mr_encoder *encoder, bool is_the_end, mr_buf *out) {
    csv_encoder *self = (csv_encoder *)encoder;
    if (is_the_end && !self->columns) begin(self, out);
}

static void destroy(mr_encoder *encoder) {
    csv_encoder *self = (csv_encoder *)encoder;
    for (size_t i = 0; i < self->n_columns; i++) {
        free(self->columns[i].key);
        free(self->columns[i].title);
    }
    free(self->columns);
    free_flat(&self->seen);
    mr_buf_free(&self->held);
    mr_buf_free(&self->cell);
    free(self);
}

mr_encoder *mr_csv_encoder_create(char separator) {
    csv_encoder *self = mr_alloc(1, sizeof *self);
    *self = (csv_encoder){{add, flush, destroy}, .separator = separator, .seen = flatten(MR_STR("{}"))};
    return &self->encoder;
}
