#include "worker/client/input/csv_items.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/utf8.h"

enum { MOST_WARNINGS = 5 };

void mr_csv_items_free(mr_csv_items *items) {
    mr_csv_header_free(&items->header);
    mr_csv_row_free(&items->row);
    mr_buf_free(&items->json);
}

static mr_str label_of(const mr_csv_header *header, size_t index) {
    return mr_json_str(json_array_get(header->labels, index));
}

static const char *name_of(const mr_csv_header *header, size_t index) {
    return json_string_value(json_array_get(header->names, index));
}

/* As where files were joined. In a table of one column it could be a row. */
static bool repeats_header(const mr_csv_items *items) {
    const mr_csv_row *row = &items->row;
    if (row->count != items->header.count || row->n_filled < 2) return false;
    for (size_t i = 0; i < json_array_size(items->header.labels); i++) {
        if (!mr_str_equal(mr_trim(mr_csv_cell(row, i)), label_of(&items->header, i))) return false;
    }
    return true;
}

/* Writers put "" for the empty cell of a table's only column, to tell it from a blank line. */
static bool is_passed_over(const mr_csv_items *items) {
    const mr_csv_row *row = &items->row;
    if (row->flaw || row->is_too_long) return false;
    return row->n_filled == 0 ? !(row->has_quotes && items->header.count == 1) : repeats_header(items);
}

static void write_object(mr_csv_items *items) {
    const mr_csv_header *header = &items->header;
    mr_buf *json = &items->json;
    mr_buf_truncate(json, 0);
    mr_buf_add_byte(json, '{');
    for (size_t i = 0; i < json_array_size(header->names); i++) {
        mr_str cell = mr_csv_cell(&items->row, i);
        if (label_of(header, i).size == 0 && mr_trim(cell).size == 0 &&
            !json_object_get(header->used, name_of(header, i)))
            continue;
        if (items->row.flaw && i >= items->row.count) break;
        mr_json_print_key(json, name_of(header, i));
        mr_json_print_text(json, cell);
    }
    mr_buf_add_byte(json, '}');
}

static void check_encoding(const mr_csv_items *items, mr_error *fault) {
    for (size_t i = 0; i < MR_MIN(items->row.count, MR_MAX_COLUMNS); i++) {
        mr_str cell = mr_csv_cell(&items->row, i);
        size_t valid = mr_utf8_valid_size(cell);
        if (valid == cell.size) continue;
        mr_error_set(fault, MR_BAD_JOB,
                     "the column \"%.64s\" is not UTF-8, at the byte %02X: save the file as UTF-8",
                     name_of(&items->header, i), (unsigned char)cell.data[valid]);
        return;
    }
}

/* Under a header that is padded with empty cells, such a row has most likely been split at a bare separator.
 */
static bool fills_padding(const mr_csv_items *items) {
    const mr_csv_header *header = &items->header;
    for (size_t i = MR_MAX(header->n_named, header->n_needed); i < MR_MIN(items->row.count, MR_MAX_COLUMNS);
         i++) {
        if (mr_trim(mr_csv_cell(&items->row, i)).size > 0) return true;
    }
    return items->row.is_too_wide;
}

static void find_fault(const mr_csv_items *items, mr_item *item) {
    const mr_csv_row *row = &items->row;
    const mr_csv_header *header = &items->header;
    if (row->is_too_long) {
        mr_item_too_long(item);
    } else if (row->flaw) {
        mr_error_set(&item->fault, MR_BAD_JOB, "%s", row->flaw);
    } else if (row->count > header->count) {
        mr_error_set(
            &item->fault, MR_BAD_JOB,
            "the row has %zu cells, but the header has %zu: put a cell that holds the separator in quotes%s",
            row->count, header->count, header->count == 1 ? ", or give --separator none" : "");
    } else if (row->count < header->n_needed) {
        mr_error_set(&item->fault, MR_BAD_JOB,
                     "the row ends after %zu of the header's %zu cells, before \"%.64s\"", row->count,
                     header->count, name_of(header, header->n_needed - 1));
    } else if (fills_padding(items)) {
        mr_error_set(&item->fault, MR_BAD_JOB,
                     "the row has more cells than the %zu that the header names: put a cell that holds the "
                     "separator in quotes, or name the column",
                     header->n_named);
    } else {
        check_encoding(items, &item->fault);
    }
}

/* Whether it has several lines, each with as many separators as the header: a stray quote that a later one
 * closes. */
static bool looks_joined(const mr_csv_header *header, mr_str text) {
    if (header->count < 2 || mr_line_size(text) == text.size) return false;
    for (size_t at = 0, size = 0; at < text.size; at += size + 1) {
        size_t count = 1;
        size = mr_line_size((mr_str){text.data + at, text.size - at});
        for (size_t i = at; i < at + size; i++) count += text.data[i] == header->dialect.separator;
        if (size > 0 && count != header->count) return false;
    }
    return true;
}

static void warn(mr_csv_items *items, int64_t line, const mr_cursor *after) {
    const mr_csv_row *row = &items->row;
    if (row->count < items->header.n_named && !items->has_met_short_row) {
        mr_log(MR_LOG_WARNING,
               "line %" PRId64
               " has %zu of the header's %zu cells: here and in other short rows, the rest are taken "
               "to be empty. If a cell has a line break in it, put it in quotes",
               line, row->count, items->header.n_named);
        items->has_met_short_row = true;
    }
    if (items->n_joined_rows < MOST_WARNINGS &&
        looks_joined(&items->header, (mr_str){after->rest.data - row->size, row->size})) {
        mr_log(MR_LOG_WARNING,
               "quotes make lines %" PRId64 " to %" PRId64
               " one row, though each looks like a row: if the file "
               "quotes no cell, give --no-quotes",
               line, after->line);
        items->n_joined_rows++;
    }
}

bool mr_csv_items_next(mr_csv_items *items, mr_cursor *at, mr_item *item) {
    do {
        if (items->is_skipping && !mr_cursor_skip_line(at)) return false;
        items->is_skipping = false;
        while (mr_cursor_take(at, "\n") || mr_cursor_take(at, "\r") || mr_cursor_take(at, "\xEF\xBB\xBF")) {
        }
        if (at->rest.size == 0 || !mr_csv_row_split(&items->row, items->header.dialect, at)) return false;
        *item = (mr_item){.line = at->line};
        mr_cursor_advance(at, items->row.size);
    } while (is_passed_over(items));
    items->is_skipping = items->row.is_too_long;
    find_fault(items, item);
    if (item->fault.status == MR_OK) warn(items, item->line, at);
    write_object(items);
    item->json = mr_buf_str(&items->json);
    return true;
}
