#include "worker/batches/cancellations.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "schemas/json.h"
#include "worker/batches/record.h"
#include "worker/name.h"

struct mr_cancellations {
    json_t *names; /* an object, which keeps its keys in the order that they came */
};

void mr_cancellation_encode(const char *batch, int64_t unix_ms, mr_buf *out) {
    mr_batch_record_write(json_pack("{ss sI}", "batch", batch, "cancelled_at_ms", (json_int_t)unix_ms), out);
}

mr_cancellations *mr_cancellations_create(void) {
    mr_cancellations *cancellations = mr_alloc(1, sizeof *cancellations);
    cancellations->names = mr_json_made(json_object());
    return cancellations;
}

void mr_cancellations_destroy(mr_cancellations *cancellations) {
    if (!cancellations) return;
    json_decref(cancellations->names);
    free(cancellations);
}

bool mr_cancellations_read(mr_cancellations *cancellations, mr_str key, mr_str value) {
    json_t *names = cancellations->names;
    mr_name name;
    if (!mr_batch_key_take(&key, MR_CANCEL_PREFIX) || !mr_name_read(key, name)) return false;
    json_object_del(names, name);
    if (!value.data) return false;
    if (json_object_size(names) == MR_MAX_CANCELLED_BATCHES) {
        json_object_del(names, json_object_iter_key(json_object_iter(names)));
    }
    mr_json_set(names, name, json_true());
    return true;
}

bool mr_cancellations_has(const mr_cancellations *cancellations, mr_str batch) {
    mr_name name;
    return mr_name_read(batch, name) && json_object_get(cancellations->names, name);
}
