#include "worker/batches/totals.h"

#include <string.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "schemas/json.h"
#include "worker/batches/record.h"

#define FIELD(name)                                                                                          \
    { #name, offsetof(mr_counts, name) }

static const struct {
    const char *name;
    size_t offset;
} fields[] = {FIELD(answered),      FIELD(failed),        FIELD(cancelled),         FIELD(redriven),
              FIELD(prompt_tokens), FIELD(cached_tokens), FIELD(completion_tokens), FIELD(core_ms)};

/* Far above any real count, and low enough that no sum or difference of a few can overflow. */
#define CEILING (INT64_MAX / 8)

static int64_t get(const mr_counts *counts, size_t field) {
    return *(const int64_t *)((const char *)counts + fields[field].offset);
}

static void set(mr_counts *counts, size_t field, int64_t value) {
    *(int64_t *)((char *)counts + fields[field].offset) = MR_MIN(value, CEILING);
}

void mr_counts_add(mr_counts *sum, const mr_counts *counts) {
    for (size_t i = 0; i < MR_COUNT(fields); i++) set(sum, i, get(sum, i) + get(counts, i));
    sum->row_marks += counts->row_marks;
}

int64_t mr_counts_done(const mr_counts *counts) {
    return counts->answered + counts->failed + counts->cancelled - counts->redriven;
}

uint64_t mr_row_mark(int64_t row) {
    return mr_hash_mix(0, (uint64_t)row);
}

void mr_totals_encode(const mr_totals *totals, mr_buf *out) {
    json_t *record = mr_json_made(json_pack("{so so sI sI}", "group", mr_json_utf8(mr_str_of(totals->group)),
                                            "fingerprint", mr_json_utf8(mr_str_of(totals->fingerprint)),
                                            "started_at_ms", (json_int_t)totals->started_at_ms,
                                            "updated_at_ms", (json_int_t)totals->updated_at_ms));
    for (size_t i = 0; i < MR_COUNT(fields); i++) {
        mr_json_set(record, fields[i].name, json_integer(get(&totals->counts, i)));
    }
    mr_json_set(record, "row_marks", mr_batch_hash_to_json(totals->counts.row_marks));
    mr_batch_record_write(record, out);
}

static bool read_fields(json_t *record, mr_totals *totals) {
    const char *group = NULL, *fingerprint = NULL;
    json_int_t started_at_ms = 0, updated_at_ms = 0;
    if (json_unpack(record, "{ss ss sI sI}", "group", &group, "fingerprint", &fingerprint, "started_at_ms",
                    &started_at_ms, "updated_at_ms", &updated_at_ms) != 0 ||
        started_at_ms < 0 || updated_at_ms < 0 ||
        !mr_batch_hash_from_json(json_object_get(record, "row_marks"), &totals->counts.row_marks)) {
        return false;
    }
    for (size_t i = 0; i < MR_COUNT(fields); i++) {
        const json_t *value = json_object_get(record, fields[i].name);
        if (!json_is_integer(value) || json_integer_value(value) < 0) return false;
        set(&totals->counts, i, json_integer_value(value));
    }
    totals->started_at_ms = started_at_ms;
    totals->updated_at_ms = updated_at_ms;
    totals->group = mr_strdup(group);
    totals->fingerprint = mr_strdup(fingerprint);
    return true;
}

bool mr_totals_decode(mr_str value, mr_totals *totals, mr_error *err) {
    *totals = (mr_totals){0};
    json_t *record = mr_batch_record_read(value, err);
    bool ok = record && (read_fields(record, totals) || mr_batch_record_damaged(err));
    json_decref(record);
    return ok;
}

void mr_totals_free(mr_totals *totals) {
    free((char *)totals->group);
    free((char *)totals->fingerprint);
    *totals = (mr_totals){0};
}

mr_str mr_totals_batch(mr_str key) {
    const char *end = mr_batch_key_take(&key, MR_TOTALS_PREFIX) ? memchr(key.data, '/', key.size) : NULL;
    return end ? (mr_str){key.data, (size_t)(end - key.data)} : (mr_str){0};
}
