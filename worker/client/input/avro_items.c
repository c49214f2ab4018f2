#include "worker/client/input/avro_items.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "schemas/json_format.h"

void mr_avro_items_free(mr_avro_items *items) {
    mr_avro_schema_free(&items->container.schema);
    mr_buf_free(&items->block);
    mr_buf_free(&items->json);
}

static void lose_block(mr_avro_items *items, mr_item *item) {
    item->n_lost = MR_MAX(items->n_left - 1, 0);
    item->fault.status = MR_BAD_JOB;
    if (item->n_lost > 0)
        mr_error_prefix(&item->fault, "this record and the next %" PRId64 " are lost", item->n_lost);
    items->n_left = 0;
    items->records.rest.size = 0;
}

static void write_row(mr_buf *out, json_t *fields) {
    mr_buf_add_byte(out, '{');
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at)) {
        mr_json_print_key(out, json_object_iter_key(at));
        mr_json_print_exactly(out, json_object_iter_value(at));
    }
    mr_buf_add_byte(out, '}');
}

static void read_record(mr_avro_items *items, mr_item *item) {
    mr_reading reading = {.fields = mr_json_made(json_object()),
                          .max_values = MR_MAX_FIELD_VALUES,
                          .keeps_nulls = items->are_rows,
                          .is_row = items->are_rows,
                          .err = &item->fault};
    if (mr_avro_read_next(&reading, &items->container.schema, &items->records)) {
        items->n_left--;
    } else {
        lose_block(items, item);
    }
    mr_buf_truncate(&items->json, 0);
    (items->are_rows ? write_row : mr_json_write_record)(&items->json, reading.fields);
    item->json = mr_buf_str(&items->json);
    json_decref(reading.fields);
}

/* False if it has not come yet. */
static bool skip_past_marker(const mr_avro_items *items, mr_cursor *at) {
    const char *found = memmem(at->rest.data, at->rest.size, items->container.marker, MR_AVRO_MARKER_BYTES);
    size_t kept = at->is_all ? 0 : MR_MIN(at->rest.size, MR_AVRO_MARKER_BYTES - 1);
    mr_cursor_advance(at,
                      found ? (size_t)(found - at->rest.data) + MR_AVRO_MARKER_BYTES : at->rest.size - kept);
    return found != NULL;
}

/* False if it needs more bytes. A block that cannot be read gives the item its fault. */
static bool open_block(mr_avro_items *items, mr_cursor *at, mr_item *item) {
    if (items->is_skipping && !skip_past_marker(items, at)) return false;
    items->is_skipping = false;
    mr_avro_block block;
    size_t size = 0;
    mr_avro_outcome outcome = mr_avro_read_block(&items->container, at->rest, &block, &size, &item->fault);
    if (outcome == MR_AVRO_UNFINISHED && (!at->is_all || at->rest.size == 0)) return false;
    if (outcome == MR_AVRO_UNFINISHED) mr_error_set(&item->fault, MR_BAD_JOB, "an Avro block is cut off");
    items->n_left = block.count;
    items->is_skipping = outcome != MR_AVRO_WHOLE;
    if (outcome == MR_AVRO_BROKEN) {
        mr_error_set(&item->fault, MR_BAD_JOB,
                     "%s. If the marker at its end is what broke, the next block is lost too",
                     item->fault.message);
    }
    if (items->is_skipping || !mr_avro_unpack(&items->container, &block, &items->block, &item->fault)) {
        lose_block(items, item);
    } else if ((uint64_t)block.count > items->block.size) {
        mr_error_set(&item->fault, MR_BAD_JOB, "an Avro block has more records than bytes");
        lose_block(items, item);
    } else {
        items->records = mr_avro_records_of(mr_buf_str(&items->block));
    }
    if (!items->is_skipping) mr_cursor_advance(at, size);
    return true;
}

bool mr_avro_items_next(mr_avro_items *items, mr_cursor *at, mr_item *item) {
    *item = (mr_item){0};
    while (items->n_left == 0 && item->fault.status == MR_OK) {
        if (items->records.rest.size > 0) {
            mr_error_set(&item->fault, MR_BAD_JOB, "an Avro block has %zu bytes after its last record",
                         items->records.rest.size);
            lose_block(items, item);
        } else if (!open_block(items, at, item)) {
            return false;
        }
    }
    if (item->fault.status == MR_OK) read_record(items, item);
    return true;
}
