#include "worker/positions.h"

#include "base/alloc.h"
#include "schemas/json.h"
#include "worker/batches/record.h"

#define MAX_READS_PER_POLL 4096

struct mr_positions {
    const mr_board_port *board;
    const char *topic;
    char *prefix;
    json_t *copies; /* during a reading: from a partition's number, as text, to its latest record's bytes */
    int32_t *waiting;
    size_t n_waiting, capacity;
};

mr_positions *mr_positions_create(const mr_board_port *board, mr_topics topics, const char *group) {
    mr_positions *positions = mr_alloc(1, sizeof *positions);
    *positions = (mr_positions){.board = board,
                                .topic = topics.name[MR_TOPIC_BATCHES],
                                .prefix = mr_sprintf("position/%s/%s/", topics.name[MR_TOPIC_JOBS], group)};
    return positions;
}

void mr_positions_destroy(mr_positions *positions) {
    if (!positions) return;
    json_decref(positions->copies);
    free(positions->waiting);
    free(positions->prefix);
    free(positions);
}

void mr_positions_write(const mr_positions *positions, const mr_bookmark *commit, mr_notes *notes) {
    mr_buf key = {0}, value = {0};
    mr_buf_printf(&key, "%s%d", positions->prefix, commit->partition);
    mr_batch_record_write(
        json_pack("{sI ss}", "offset", (json_int_t)commit->offset, "metadata", commit->metadata.data),
        &value);
    mr_notes_add(notes, positions->topic, positions->board->progress_partition, &key, &value);
}

void mr_positions_await(mr_positions *positions, int32_t partition) {
    positions->waiting =
        mr_grow(positions->waiting, &positions->capacity, positions->n_waiting + 1, sizeof(int32_t));
    positions->waiting[positions->n_waiting++] = partition;
    if (!positions->copies) positions->copies = mr_json_made(json_object());
}

void mr_positions_forget(mr_positions *positions, int32_t partition) {
    for (size_t i = 0; i < positions->n_waiting; i++) {
        if (positions->waiting[i] != partition) continue;
        positions->waiting[i] = positions->waiting[--positions->n_waiting];
        return;
    }
}

static void keep(mr_positions *positions, mr_str key, mr_str value) {
    if (!mr_batch_key_take(&key, positions->prefix)) return;
    if (json_object_setn_new_nocheck(positions->copies, key.data, key.size, mr_json_bytes(value)) != 0)
        mr_out_of_memory();
}

static bool assign_copy(mr_intake *intake, const mr_bookmark *none, mr_str bytes, mr_error *err) {
    json_t *record = mr_batch_record_read(bytes, err);
    if (!record) return false;
    const json_t *offset = json_object_get(record, "offset");
    mr_bookmark copy = {none->partition, json_integer_value(offset),
                        mr_json_str(json_object_get(record, "metadata"))};
    bool ok = json_is_integer(offset) && copy.metadata.data ? mr_intake_assign(intake, none, &copy, err)
                                                            : mr_batch_record_damaged(err);
    json_decref(record);
    return ok;
}

static bool assign(const mr_positions *positions, mr_intake *intake, int32_t partition, mr_error *err) {
    mr_bookmark none = {.partition = partition, .offset = -1};
    char *number = mr_sprintf("%d", partition);
    mr_str bytes = mr_json_str(json_object_get(positions->copies, number));
    free(number);
    if (!bytes.data) return mr_intake_assign(intake, &none, NULL, err);
    return assign_copy(intake, &none, bytes, err) ||
           mr_fail_in(err, "%s, key %s%d", positions->topic, positions->prefix, partition);
}

bool mr_positions_poll(mr_positions *positions, mr_intake *intake, bool *has_more, mr_error *err) {
    mr_news news = positions->copies ? MR_NEWS_RECORD : MR_NEWS_NOT_YET;
    for (int reads = 0; news == MR_NEWS_RECORD && reads < MAX_READS_PER_POLL; reads++) {
        mr_str key, value;
        news = positions->board->next_progress(positions->board->self, &key, &value, err);
        if (news == MR_NEWS_RECORD) keep(positions, key, value);
    }
    *has_more = news == MR_NEWS_RECORD;
    if (news != MR_NEWS_CAUGHT_UP) return news != MR_NEWS_FAILED;
    bool ok = true;
    for (size_t i = 0; ok && i < positions->n_waiting; i++)
        ok = assign(positions, intake, positions->waiting[i], err);
    positions->n_waiting = 0;
    json_decref(positions->copies);
    positions->copies = NULL;
    return ok;
}
