#include "worker/client/input/csv_header.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"

static const char separators[] = ",;\t|";

/* One line, split one way. */
typedef struct {
    mr_csv_header header;
    size_t n_filled;
    bool is_accepted;
    mr_error refusal;
    mr_cursor after;
} candidate;

typedef struct {
    const mr_column_needs *needs;
    mr_csv_hint hint;
    mr_csv_row row;
    int64_t doubtful_line; /* the first with the columns, but with too wide a line above it */
} search;

void mr_csv_header_free(mr_csv_header *header) {
    json_decref(header->labels);
    json_decref(header->names);
    json_decref(header->used);
    *header = (mr_csv_header){0};
}

/* ---- Names ---- */

static json_t *read_labels(const mr_csv_row *row) {
    json_t *labels = mr_json_made(json_array());
    for (size_t i = 0; i < MR_MIN(row->count, MR_MAX_COLUMNS); i++) {
        mr_json_append(labels, mr_json_utf8(mr_trim(mr_csv_cell(row, i))));
    }
    return labels;
}

/* Returns the columns. Names that are made up give way to all those that the header spells. */
static json_t *name_columns(mr_csv_header *header) {
    json_t *columns = mr_json_made(json_object()), *taken = mr_json_made(json_object());
    size_t count = json_array_size(header->labels);
    for (size_t i = 0; i < count; i++)
        mr_json_set(taken, json_string_value(json_array_get(header->labels, i)), json_null());
    header->names = mr_json_made(json_array());
    for (size_t i = 0; i < count; i++) {
        const char *label = json_string_value(json_array_get(header->labels, i));
        bool is_again = *label && json_object_get(columns, label);
        mr_buf name = {0};
        mr_buf_add_text(&name, *label ? label : "column");
        for (bool is_free = *label && !is_again; !is_free; is_free = !json_object_get(taken, name.data))
            mr_buf_printf(&name, "_%zu", i + 1);
        if (is_again) mr_json_set(columns, label, json_false());
        mr_json_set(columns, name.data, json_true());
        mr_json_set(taken, name.data, json_null());
        mr_json_append(header->names, mr_json_bytes(mr_buf_str(&name)));
        mr_buf_free(&name);
    }
    json_decref(taken);
    return columns;
}

static bool check_row(const mr_csv_row *row, mr_error *err) {
    for (size_t i = 0; i < MR_MIN(row->count, MR_MAX_COLUMNS); i++) {
        mr_str cell = mr_csv_cell(row, i);
        if (!mr_utf8_is_valid(cell) || memchr(cell.data, 0, cell.size))
            return mr_fail(err, MR_BAD_INPUT, "it is not UTF-8 text: save the file as UTF-8");
    }
    if (row->flaw) return mr_fail(err, MR_BAD_INPUT, "%s", row->flaw);
    return !(row->is_too_wide || row->is_too_long) ||
           mr_fail(err, MR_BAD_INPUT, "it is past the limit of %d columns or %d bytes", MR_MAX_COLUMNS,
                   MR_MAX_ROW_BYTES);
}

static void judge(const search *s, candidate *c) {
    mr_csv_header *header = &c->header;
    if (!check_row(&s->row, &c->refusal)) return;
    header->labels = read_labels(&s->row);
    json_t *columns = name_columns(header), *used = header->used = mr_json_made(json_object());
    c->is_accepted = s->needs->accepts(s->needs->context, columns, used, &c->refusal);
    for (size_t i = 0; i < json_array_size(header->names); i++) {
        if (json_object_get(used, json_string_value(json_array_get(header->names, i))))
            header->n_needed = i + 1;
        if (json_string_length(json_array_get(header->labels, i)) > 0) header->n_named = i + 1;
    }
    json_decref(columns);
}

/* ---- Separators ---- */

static bool split_with(search *s, const mr_cursor *at, char separator, candidate *c) {
    const mr_csv_row *row = &s->row;
    if (!mr_csv_row_split(&s->row, (mr_csv_dialect){separator, s->hint.quotes_are_text, false}, at))
        return false;
    *c = (candidate){.header = {{separator, s->hint.quotes_are_text, row->has_padding},
                                .line = at->line,
                                .count = row->count},
                     .n_filled = row->n_filled + (row->flaw != NULL),
                     .after = *at};
    mr_cursor_advance(&c->after, row->size);
    judge(s, c);
    return true;
}

static bool is_better(const candidate *a, const candidate *b) {
    return a->is_accepted != b->is_accepted ? a->is_accepted : a->header.count > b->header.count;
}

/* False if it needs more bytes. The caller frees `best` either way. */
static bool split_best(search *s, const mr_cursor *at, candidate *best) {
    if (!split_with(s, at, s->hint.separator, best)) return false;
    for (const char *separator = separators; *separator && !s->hint.is_certain; separator++) {
        candidate other;
        if (*separator == s->hint.separator) continue;
        if (!split_with(s, at, *separator, &other)) return false;
        bool wins = is_better(&other, best);
        mr_csv_header_free(wins ? &best->header : &other.header);
        if (wins) *best = other;
    }
    return true;
}

/* Excel's first line, such as "sep=;". Excel itself pads it to the table's width when it saves it again. */
static void take_sep_line(mr_cursor *at, mr_csv_hint *hint) {
    mr_cursor after = *at;
    (void)mr_cursor_take(&after, "\"");
    if (!mr_cursor_take(&after, "sep=") && !mr_cursor_take(&after, "SEP=")) return;
    if (mr_line_size(after.rest) == 0) return;
    if (!hint->is_certain) *hint = (mr_csv_hint){after.rest.data[0], true, hint->quotes_are_text};
    (void)mr_cursor_skip_line(&after);
    *at = after;
}

/* ---- Lines ---- */

/* Moves past a line end. */
static void start_line(mr_cursor *at) {
    if (!mr_cursor_take(at, "\r\n") && !mr_cursor_take(at, "\n")) (void)mr_cursor_take(at, "\r");
}

static void keep(candidate *kept, candidate *next) {
    mr_csv_header_free(&kept->header);
    *kept = *next;
    *next = (candidate){0};
}

/* `widest_above` is of the lines since the last blank one. */
static bool replaces(const candidate *next, const candidate *kept, size_t widest_above) {
    if (next->is_accepted) return next->n_filled > MR_MAX(widest_above, (size_t)kept->is_accepted);
    return !kept->is_accepted && kept->n_filled < MR_MIN(next->n_filled, 2);
}

/* `kept` becomes the header, or else the line that looks most like one. A header with one name may be a title
 * that happens to be a column's name, so the next line gets its turn too. False if it needs more bytes. */
static bool try_lines(search *s, mr_cursor at, candidate *kept) {
    size_t widest_above = 0;
    bool has_title = false;
    for (int tried = 0; tried <= MR_MAX_TITLE_LINES && (at.rest.size > 0 || !at.is_all); tried++) {
        candidate next = {0};
        bool is_whole = split_best(s, &at, &next), was_found = kept->is_accepted;
        size_t width = next.n_filled;
        next.header.has_title = has_title;
        at = next.after;
        if (is_whole && replaces(&next, kept, widest_above)) keep(kept, &next);
        if (next.is_accepted && !s->doubtful_line) s->doubtful_line = next.header.line;
        mr_csv_header_free(&next.header);
        if (!is_whole) return false;
        if (kept->is_accepted && (kept->n_filled > 1 || (was_found && width > 0))) break;
        widest_above = width > 0 ? MR_MAX(widest_above, width) : 0;
        has_title |= width > 0;
        start_line(&at);
    }
    return true;
}

mr_header_outcome mr_csv_header_find(mr_csv_header *header, mr_cursor *at, mr_csv_hint hint,
                                     const mr_column_needs *needs, mr_error *err) {
    search *s = mr_alloc(1, sizeof *s);
    s->needs = needs;
    s->hint = hint;
    mr_cursor start = *at;
    candidate kept = {0};
    take_sep_line(&start, &s->hint);
    bool is_decided = try_lines(s, start, &kept);
    int64_t doubtful_line = s->doubtful_line;
    mr_csv_row_free(&s->row);
    free(s);
    if (is_decided && kept.is_accepted) {
        *header = kept.header;
        *at = kept.after;
        return MR_HEADER_FOUND;
    }
    if (is_decided && kept.header.line == 0) {
        mr_error_set(err, MR_BAD_INPUT, "it has no header");
    } else if (is_decided) {
        *err = kept.refusal;
        mr_error_prefix(err, "the header, on line %" PRId64, kept.header.line);
        if (doubtful_line) {
            mr_error_set(err, err->status, "%s. If line %" PRId64 " is the header, put a blank line above it",
                         err->message, doubtful_line);
        }
    }
    mr_csv_header_free(&kept.header);
    return is_decided ? MR_HEADER_ABSENT : MR_HEADER_NEEDS_MORE;
}
