#include "worker/notes.h"

#include "base/alloc.h"

void mr_notes_add(mr_notes *notes, const char *topic, int32_t partition, mr_buf *key, mr_buf *value) {
    notes->records = mr_grow(notes->records, &notes->capacity, notes->count + 1, sizeof *notes->records);
    notes->records[notes->count++] = (mr_record){.topic = topic,
                                                 .partition = partition,
                                                 .key = mr_buf_take(key),
                                                 .value = value ? mr_buf_take(value) : (mr_str){0}};
}

void mr_notes_free(mr_notes *notes) {
    for (size_t i = 0; i < notes->count; i++) {
        mr_str_free(&notes->records[i].key);
        mr_str_free(&notes->records[i].value);
    }
    free(notes->records);
    *notes = (mr_notes){0};
}
