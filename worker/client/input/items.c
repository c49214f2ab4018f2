#include "worker/client/input/items.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "schemas/members.h"
#include "worker/client/input/avro_items.h"
#include "worker/client/input/csv_items.h"
#include "worker/client/input/json_items.h"

struct mr_items {
    mr_stream stream;
    mr_file_kind kind;
    mr_json_items json;
    mr_csv_items csv;
    mr_avro_items avro;
};

static bool wait_for_more(mr_items *items, mr_error *err) {
    mr_read_result result = mr_stream_fill(&items->stream, -1, err);
    if (result == MR_READ_END)
        mr_error_set(err, MR_BAD_INPUT, "%s is cut off in its header", items->stream.name);
    return result == MR_READ_OK;
}

static bool find_kind(mr_items *items, bool is_csv, mr_error *err) {
    const char *name = items->stream.name;
    is_csv = is_csv || mr_has_extension(name, ".csv") || mr_has_extension(name, ".tsv");
    bool is_json = mr_has_extension(name, ".jsonl") || mr_has_extension(name, ".ndjson");
    mr_file_kind expected = is_csv ? MR_KIND_CSV : is_json ? MR_KIND_JSON_LINES : MR_KIND_UNKNOWN;
    while ((items->kind = mr_kind_of(&items->stream.at, expected, err)) == MR_KIND_UNKNOWN) {
        if (!wait_for_more(items, err)) return false;
    }
    (void)mr_cursor_take(&items->stream.at, "\xEF\xBB\xBF");
    return items->kind != MR_KIND_REFUSED || mr_fail(err, MR_BAD_INPUT, "%s %s", name, err->message);
}

/* Takes the reference to `columns`. */
static bool check_columns(const mr_items *items, const mr_column_needs *needs, json_t *columns,
                          mr_error *err) {
    json_t *used = mr_json_made(json_object());
    bool ok = needs->accepts(needs->context, columns, used, err) || mr_fail_in(err, "%s", items->stream.name);
    json_decref(used);
    json_decref(columns);
    return ok;
}

/* The keys of the objects that have come. False if no item has. */
static bool look_ahead(const mr_items *items, json_t *columns) {
    mr_json_items ahead = items->json;
    mr_cursor at = items->stream.at;
    bool has_any = false;
    for (mr_item item; mr_json_items_next(&ahead, &at, &item); has_any = true) {
        json_t *members = mr_members_split(item.json, &item.fault);
        if (members) json_object_update_new(columns, members);
    }
    return has_any || at.is_all;
}

/* As pandas writes a table by default: {"a": {"0": ..., "1": ...}, "b": {"0": ... */
static bool holds_columns(json_t *members) {
    void *at = json_object_iter(members);
    for (; at; at = json_object_iter_next(members, at)) {
        mr_error err;
        mr_scan scan = {.text = mr_json_str(json_object_iter_value(at))};
        if (!mr_scan_next(&scan, &err) || !mr_str_is(scan.key.text, "\"0\"")) return false;
    }
    return json_object_size(members) > 0;
}

static bool begin_json(mr_items *items, const mr_items_options *options, mr_error *err) {
    items->json.by_line = items->kind == MR_KIND_JSON_LINES;
    if (!options->are_rows) return true;
    json_t *columns = mr_json_made(json_object());
    bool ok = true;
    while (ok && !look_ahead(items, columns) && !mr_cursor_is_past_limit(&items->stream.at))
        ok = wait_for_more(items, err);
    if (ok && holds_columns(columns)) {
        ok = mr_fail(err, MR_BAD_INPUT,
                     "%s holds columns, and not rows: in pandas, write it with orient=\"records\"",
                     items->stream.name);
    }
    if (ok && json_object_size(columns) > 0) return check_columns(items, &options->needs, columns, err);
    json_decref(columns);
    return ok;
}

static bool begin_csv(mr_items *items, const mr_items_options *options, mr_error *err) {
    const char *name = items->stream.name;
    mr_csv_header *header = &items->csv.header;
    mr_csv_hint hint = options->separator;
    if (!hint.is_certain) hint.separator = mr_has_extension(name, ".tsv") ? '\t' : ',';
    for (;;) {
        mr_header_outcome outcome = mr_csv_header_find(header, &items->stream.at, hint, &options->needs, err);
        if (outcome == MR_HEADER_ABSENT) return mr_fail_in(err, "%s", name);
        if (outcome == MR_HEADER_FOUND) break;
        if (items->stream.at.rest.size > 2 * (size_t)MR_MAX_ROW_BYTES)
            return mr_fail(err, MR_BAD_INPUT, "%s has no header in its first %d bytes", name,
                           MR_MAX_ROW_BYTES);
        if (!wait_for_more(items, err)) return false;
    }
    if (header->has_title) {
        mr_log(MR_LOG_INFO, "%s: the header is on line %" PRId64 ", and what is above it is passed over",
               name, header->line);
    }
    return true;
}

static bool begin_avro(mr_items *items, const mr_items_options *options, mr_error *err) {
    mr_avro_container *container = &items->avro.container;
    mr_cursor *at = &items->stream.at;
    size_t size = 0;
    for (mr_avro_outcome outcome;
         (outcome = mr_avro_read_header(container, at->rest, &size, err)) != MR_AVRO_WHOLE;) {
        if (outcome == MR_AVRO_BROKEN) return mr_fail_in(err, "%s", items->stream.name);
        if (!wait_for_more(items, err)) return false;
    }
    mr_cursor_advance(at, size);
    items->avro.are_rows = options->are_rows;
    if (!options->are_rows) return true;
    const mr_avro_type *record = mr_avro_schema_record(&container->schema);
    json_t *columns = mr_json_made(json_object());
    for (size_t i = 0; i < record->n_parts; i++) mr_json_set(columns, record->parts[i].name, json_true());
    return check_columns(items, &options->needs, columns, err);
}

mr_items *mr_items_open(const char *path, const mr_items_options *options, mr_error *err) {
    mr_items *items = mr_alloc(1, sizeof *items);
    if (mr_stream_open(&items->stream, path, err) && find_kind(items, options->separator.is_certain, err) &&
        (items->kind == MR_KIND_CSV    ? begin_csv
         : items->kind == MR_KIND_AVRO ? begin_avro
                                       : begin_json)(items, options, err)) {
        return items;
    }
    mr_items_close(items);
    return NULL;
}

void mr_items_close(mr_items *items) {
    if (!items) return;
    mr_stream_close(&items->stream);
    mr_csv_items_free(&items->csv);
    mr_avro_items_free(&items->avro);
    free(items);
}

mr_file_kind mr_items_kind(const mr_items *items) {
    return items->kind;
}

const mr_stream *mr_items_stream(const mr_items *items) {
    return &items->stream;
}

static bool take_item(mr_items *items, mr_item *item) {
    mr_cursor *at = &items->stream.at;
    if (items->kind == MR_KIND_CSV) return mr_csv_items_next(&items->csv, at, item);
    if (items->kind == MR_KIND_AVRO) return mr_avro_items_next(&items->avro, at, item);
    return mr_json_items_next(&items->json, at, item);
}

mr_read_result mr_items_next(mr_items *items, int timeout_ms, mr_item *item, mr_error *err) {
    mr_read_result result = MR_READ_OK;
    while (result == MR_READ_OK && !take_item(items, item))
        result = mr_stream_fill(&items->stream, timeout_ms, err);
    return result;
}
