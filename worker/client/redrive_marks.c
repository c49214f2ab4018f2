#include "worker/client/redrive_marks.h"

#include "base/alloc.h"
#include "schemas/json.h"
#include "worker/batches/record.h"
#include "worker/name.h"

#define ALL ""

struct mr_redrive_marks {
    json_t *offsets; /* a list for each batch, and for ALL */
};

void mr_redrive_marks_encode(const int64_t *offsets, size_t count, mr_buf *out) {
    mr_batch_record_write(json_pack("{so}", "offsets", mr_batch_offsets_to_json(offsets, count)), out);
}

mr_redrive_marks *mr_redrive_marks_create(void) {
    mr_redrive_marks *marks = mr_alloc(1, sizeof *marks);
    marks->offsets = mr_json_made(json_object());
    return marks;
}

void mr_redrive_marks_destroy(mr_redrive_marks *marks) {
    if (!marks) return;
    json_decref(marks->offsets);
    free(marks);
}

bool mr_redrive_marks_read(mr_redrive_marks *marks, mr_str key, mr_str value, mr_error *err) {
    mr_name name = ALL;
    if (!mr_batch_key_take(&key, MR_REDRIVE_PREFIX) || (key.size > 0 && !mr_name_read(key, name)))
        return true;
    json_object_del(marks->offsets, name);
    if (!value.data) return true;
    json_t *record = mr_batch_record_read(value, err), *list = json_object_get(record, "offsets");
    int64_t *offsets = NULL;
    size_t count = 0;
    bool ok = record && (mr_batch_offsets_from_json(list, &offsets, &count) || mr_batch_record_damaged(err));
    if (ok) mr_json_set(marks->offsets, name, json_incref(list));
    free(offsets);
    json_decref(record);
    return ok;
}

static int64_t offset_in(const json_t *list, int32_t partition) {
    return json_integer_value(json_array_get(list, (size_t)partition));
}

int64_t mr_redrive_marks_get(const mr_redrive_marks *marks, mr_str batch, int32_t partition) {
    mr_name name;
    int64_t shared = offset_in(json_object_get(marks->offsets, ALL), partition);
    int64_t own = mr_name_read(batch, name) ? offset_in(json_object_get(marks->offsets, name), partition) : 0;
    return MR_MAX(shared, own);
}

int64_t mr_redrive_marks_highest(const mr_redrive_marks *marks, int32_t partition) {
    int64_t highest = 0;
    const char *name = NULL;
    json_t *list = NULL;
    json_object_foreach(marks->offsets, name, list) highest = MR_MAX(highest, offset_in(list, partition));
    return highest;
}
