#include "worker/client/input/csv_row.h"

#include <string.h>

#include "base/alloc.h"

typedef struct {
    mr_csv_row *row;
    mr_csv_dialect dialect;
    mr_str text;
    size_t at;
    bool is_final; /* no more text will be in view */
} splitter;

static bool ends_cell(const splitter *s, size_t at) {
    if (at == s->text.size) return true;
    char byte = s->text.data[at];
    return byte == '\n' || byte == '\r' || (byte == s->dialect.separator && byte != '\0');
}

static size_t skip_spaces(const splitter *s, size_t at) {
    while (!ends_cell(s, at) && s->text.data[at] == ' ') at++;
    return at;
}

static size_t find_cell_end(const splitter *s, size_t at) {
    while (!ends_cell(s, at)) at++;
    return at;
}

/* The text's size if there is none. */
static size_t find_closing_quote(const splitter *s, size_t at) {
    for (;; at += 2) {
        const char *quote = memchr(s->text.data + at, '"', s->text.size - at);
        if (!quote) return s->text.size;
        at = (size_t)(quote - s->text.data);
        if (at + 1 == s->text.size || quote[1] != '"') return at;
    }
}

static void add_unescaped(mr_buf *out, mr_str text) {
    size_t start = out->size, size = 0;
    char *to = mr_buf_extend(out, text.size);
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        to[size++] = (char)(byte == '\r' ? '\n' : byte);
        i += byte == '"' || (byte == '\r' && i + 1 < text.size && text.data[i + 1] == '\n');
    }
    mr_buf_truncate(out, start + size);
}

static void take_plain(splitter *s) {
    size_t end = find_cell_end(s, s->at);
    mr_str cell = {s->text.data + s->at, end - s->at}, trimmed = mr_trim(cell);
    s->row->has_padding |= trimmed.size < cell.size;
    mr_buf_add_str(&s->row->text, s->dialect.trims ? trimmed : cell);
    s->at = end;
}

/* False if it needs more bytes. */
static bool take_quoted(splitter *s, size_t open) {
    size_t close = find_closing_quote(s, open + 1);
    bool is_closed = close < s->text.size;
    size_t end = is_closed ? skip_spaces(s, close + 1) : close;
    if (end == s->text.size && !s->is_final) return false;
    if (is_closed && ends_cell(s, end)) {
        add_unescaped(&s->row->text, (mr_str){s->text.data + open + 1, close - open - 1});
        s->row->has_quotes = true;
        s->row->has_padding |= open > s->at || end > close + 1;
        s->at = end;
        return true;
    }
    size_t line_end = open + mr_line_size((mr_str){s->text.data + open, s->text.size - open});
    if (close >= line_end) {
        s->row->flaw =
            "a cell starts with a quote that nothing closes: end it with a quote and write each quote "
            "inside it twice, or give --no-quotes if the file quotes no cell";
    } else if (s->text.data[close - 1] == '\\') {
        s->row->flaw =
            "a quote in a cell has a backslash before it, but CSV writes it twice: in Spark, set the "
            "option escape to a quote";
    } else if (find_cell_end(s, open) < close) {
        s->row->flaw = "text follows the quote that closes a cell: write each quote inside a cell twice";
    }
    if (s->row->flaw) {
        s->at = line_end;
    } else {
        take_plain(s);
    }
    return true;
}

static void end_cell(mr_csv_row *row, size_t start) {
    bool is_filled = mr_trim((mr_str){mr_buf_str(&row->text).data + start, row->text.size - start}).size > 0;
    row->n_filled += is_filled;
    row->is_too_wide |= is_filled && row->count >= MR_MAX_COLUMNS;
    if (row->count < MR_MAX_COLUMNS) row->ends[row->count] = row->text.size;
    row->count++;
}

bool mr_csv_row_split(mr_csv_row *row, mr_csv_dialect dialect, const mr_cursor *at) {
    splitter s = {row, dialect, mr_cursor_view(at), 0, at->is_all || mr_cursor_is_past_limit(at)};
    row->count = row->n_filled = 0;
    row->flaw = NULL;
    row->is_too_wide = row->has_quotes = row->has_padding = false;
    mr_buf_truncate(&row->text, 0);
    for (;; s.at++) {
        size_t start = row->text.size, first = skip_spaces(&s, s.at);
        if (dialect.quotes_are_text || ends_cell(&s, first) || s.text.data[first] != '"') {
            take_plain(&s);
        } else if (!take_quoted(&s, first)) {
            return false;
        }
        if (!row->flaw) end_cell(row, start);
        if (s.at == s.text.size || s.text.data[s.at] != dialect.separator) break;
    }
    row->size = s.at;
    row->is_too_long = s.at > MR_MAX_ROW_BYTES;
    return s.at < s.text.size || s.is_final;
}

void mr_csv_row_free(mr_csv_row *row) {
    mr_buf_free(&row->text);
}

mr_str mr_csv_cell(const mr_csv_row *row, size_t index) {
    if (index >= MR_MIN(row->count, MR_MAX_COLUMNS)) return MR_STR("");
    size_t start = index ? row->ends[index - 1] : 0;
    return (mr_str){mr_buf_str(&row->text).data + start, row->ends[index] - start};
}
