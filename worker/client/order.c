#include "worker/client/order.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "worker/client/temporary.h"

#define RECLAIM_BYTES (16 << 20)
#define FINAL (-1)

typedef struct {
    int64_t end; /* of the line in the spool, plus 1 so that it is never 0 */
    uint32_t size;
    int32_t attempt; /* of a provisional row, or FINAL */
} entry;

struct mr_order {
    mr_output *output;
    bool in_order, has_provisional_rows;
    int64_t first_missing;
    int64_t next_row; /* all below it have been passed on */
    int64_t end_row;  /* none from it on is in the index */
    char *where;      /* for messages */
    int index, spool; /* -1 until a row comes early */
    int64_t spool_bytes;
    int64_t mark_bytes, mark_row; /* the spool below mark_bytes holds only rows below mark_row */
    mr_buf line;
};

mr_order *mr_order_create(mr_output *output, bool in_order) {
    mr_order *order = mr_alloc(1, sizeof *order);
    *order = (mr_order){
        .output = output, .in_order = in_order, .where = mr_temporary_describe(), .index = -1, .spool = -1};
    return order;
}

void mr_order_destroy(mr_order *order) {
    if (!order) return;
    if (order->index >= 0) close(order->index);
    if (order->spool >= 0) close(order->spool);
    mr_buf_free(&order->line);
    free(order->where);
    free(order);
}

static bool open_file(int *fd, mr_error *err) {
    return *fd >= 0 || (*fd = mr_temporary_open(err)) >= 0;
}

static bool look_up(const mr_order *order, int64_t row, entry *found, mr_error *err) {
    *found = (entry){0};
    return row >= order->end_row || mr_file_read_at(order->index, order->where, (uint64_t)row * sizeof *found,
                                                    sizeof *found, found, err);
}

static bool set_aside(mr_order *order, const mr_row *row, mr_error *err) {
    mr_str line = row->line;
    if (line.size > UINT32_MAX) return mr_fail(err, MR_BAD_INPUT, "a result is past 4 GiB");
    if (!open_file(&order->index, err) || !open_file(&order->spool, err) ||
        !mr_file_write_all(order->spool, order->where, line.data, line.size, err)) {
        return false;
    }
    order->spool_bytes += (int64_t)line.size;
    order->end_row = MR_MAX(order->end_row, row->number + 1);
    entry place = {order->spool_bytes + 1, (uint32_t)line.size, row->is_provisional ? row->attempt : FINAL};
    if (lseek(order->index, row->number * (off_t)sizeof place, SEEK_SET) < 0) {
        return mr_file_fail(err, "write", order->where);
    }
    return mr_file_write_all(order->index, order->where, &place, sizeof place, err);
}

static bool pass_on(mr_order *order, entry place, mr_error *err) {
    if (!order->in_order && place.attempt == FINAL) return true; /* it went when it came */
    size_t size = place.size;
    order->line.size = 0;
    char *text = mr_buf_extend(&order->line, size);
    return mr_file_read_at(order->spool, order->where, (uint64_t)(place.end - 1) - size, size, text, err) &&
           mr_output_add(order->output, (mr_str){text, size}, err);
}

static bool pass_on_waiting(mr_order *order, bool is_the_end, mr_error *err) {
    for (; order->next_row < order->end_row; order->next_row++) {
        entry place;
        if (!look_up(order, order->next_row, &place, err)) return false;
        if (!is_the_end && (!place.end || place.attempt != FINAL)) break;
        if (place.end && !pass_on(order, place, err)) return false;
    }
    return true;
}

/* Where the file system cannot do this, the files are merely larger. */
static void reclaim(mr_order *order) {
    if (order->next_row < order->mark_row || order->spool_bytes - order->mark_bytes < RECLAIM_BYTES) return;
    int mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    (void)fallocate(order->spool, mode, 0, order->mark_bytes);
    (void)fallocate(order->index, mode, 0, order->next_row * (off_t)sizeof(entry));
    order->mark_bytes = order->spool_bytes;
    order->mark_row = order->end_row;
}

static bool place_row(mr_order *order, const mr_row *row, mr_error *err) {
    bool is_early = row->number > order->next_row;
    if (row->is_provisional || (is_early && order->in_order)) return set_aside(order, row, err);
    if (!mr_output_add(order->output, row->line, err)) return false;
    if (is_early) return set_aside(order, &(mr_row){.number = row->number, .line = MR_STR("")}, err);
    order->next_row++;
    if (!pass_on_waiting(order, false, err)) return false;
    reclaim(order);
    return true;
}

static bool find_first_missing(mr_order *order, mr_error *err) {
    order->first_missing = MR_MAX(order->first_missing, order->next_row);
    for (; order->has_provisional_rows; order->first_missing++) {
        entry place;
        if (!look_up(order, order->first_missing, &place, err)) return false;
        if (!place.end) break;
    }
    return true;
}

bool mr_order_add(mr_order *order, const mr_row *row, mr_row_fate *fate, mr_error *err) {
    entry old = {0};
    *fate = MR_ROW_DROPPED;
    if (row->number < order->next_row) return true;
    bool may_be_there = row->number > order->next_row || order->has_provisional_rows;
    if (may_be_there && !look_up(order, row->number, &old, err)) return false;
    if (old.end && (old.attempt == FINAL || (row->is_provisional && row->attempt <= old.attempt)))
        return true;
    *fate = old.end ? MR_ROW_REPLACED : MR_ROW_NEW;
    order->has_provisional_rows |= row->is_provisional;
    return place_row(order, row, err) && find_first_missing(order, err);
}

int64_t mr_order_first_missing(const mr_order *order) {
    return order->first_missing;
}

bool mr_order_finish(mr_order *order, mr_error *err) {
    return !(order->in_order || order->has_provisional_rows) || pass_on_waiting(order, true, err);
}
