#include "worker/suspects.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "worker/batches/record.h"
#include "worker/headers.h"

typedef struct {
    mr_suspect job;
    bool is_news;
} entry;

struct mr_suspects {
    const char *topic;
    char *prefix;
    entry *entries;
    size_t count, capacity;
};

mr_suspects *mr_suspects_create(mr_topics topics, const char *group) {
    mr_suspects *suspects = mr_alloc(1, sizeof *suspects);
    suspects->topic = topics.name[MR_TOPIC_BATCHES];
    suspects->prefix = mr_sprintf("suspect/%s/%s/", topics.name[MR_TOPIC_JOBS], group);
    return suspects;
}

void mr_suspects_destroy(mr_suspects *suspects) {
    if (!suspects) return;
    free(suspects->entries);
    free(suspects->prefix);
    free(suspects);
}

static entry *find(const mr_suspects *suspects, int64_t partition, int64_t offset) {
    for (size_t i = 0; i < suspects->count; i++) {
        entry *each = &suspects->entries[i];
        if (each->job.offset == offset && each->job.partition == partition) return each;
    }
    return NULL;
}

static void add(mr_suspects *suspects, entry added) {
    if (suspects->count == MR_MAX_SUSPECTS) return;
    suspects->entries = mr_grow(suspects->entries, &suspects->capacity, suspects->count + 1, sizeof added);
    suspects->entries[suspects->count++] = added;
}

void mr_suspects_accuse(mr_suspects *suspects, mr_suspect job) {
    /* A job is in hand twice if its partition was lost and regained. */
    if (!find(suspects, job.partition, job.offset)) add(suspects, (entry){job, .is_news = true});
}

static bool read_place(mr_str key, mr_suspect *job) {
    const char *colon = memchr(key.data, ':', key.size);
    if (!colon) return false;
    size_t digits = (size_t)(colon - key.data);
    int64_t partition = mr_decimal((mr_str){key.data, digits});
    job->partition = (int32_t)partition;
    job->offset = mr_decimal((mr_str){colon + 1, key.size - digits - 1});
    return partition >= 0 && partition <= INT32_MAX && job->offset >= 0;
}

static bool read_fields(mr_str value, mr_suspect *job) {
    mr_error ignored;
    json_int_t stamp = 0, crashes = 0;
    json_t *record = mr_batch_record_read(value, &ignored);
    bool ok = record && json_unpack(record, "{sI sI}", "stamp", &stamp, "crashes_alone", &crashes) == 0;
    json_decref(record);
    job->stamp = (uint32_t)stamp;
    job->crashes_alone = (int32_t)MR_MIN(crashes, MR_MAX_CRASHES_ALONE + 1);
    return ok && crashes >= 0;
}

void mr_suspects_read(mr_suspects *suspects, mr_str key, mr_str value) {
    mr_suspect job = {0};
    if (!mr_batch_key_take(&key, suspects->prefix) || !read_place(key, &job)) return;
    if (value.data && !read_fields(value, &job)) return;
    entry *known = find(suspects, job.partition, job.offset);
    if (!known) {
        if (value.data) add(suspects, (entry){.job = job});
    } else if (known->is_news) {
        return; /* ours is later than anything in the topic */
    } else if (!value.data) {
        *known = suspects->entries[--suspects->count];
    } else if (job.stamp != known->job.stamp || job.crashes_alone > known->job.crashes_alone) {
        known->job = job;
    }
}

const mr_suspect *mr_suspects_find(const mr_suspects *suspects, const mr_input *input) {
    const entry *known = find(suspects, input->partition, input->offset);
    return known && known->job.stamp == input->stamp ? &known->job : NULL;
}

bool mr_suspects_have_news(const mr_suspects *suspects) {
    for (size_t i = 0; i < suspects->count; i++) {
        if (suspects->entries[i].is_news) return true;
    }
    return false;
}

void mr_suspects_write(const mr_suspects *suspects, const mr_intake *intake, mr_notes *notes) {
    for (size_t i = 0; i < suspects->count; i++) {
        const mr_suspect *job = &suspects->entries[i].job;
        bool is_done = mr_intake_is_done(intake, job->partition, job->offset);
        if (!is_done && !suspects->entries[i].is_news) continue;
        mr_buf key = {0}, value = {0};
        mr_buf_printf(&key, "%s%d:%" PRId64, suspects->prefix, job->partition, job->offset);
        if (!is_done) {
            mr_batch_record_write(
                json_pack("{sI si}", "stamp", (json_int_t)job->stamp, "crashes_alone", job->crashes_alone),
                &value);
        }
        mr_notes_add(notes, suspects->topic, MR_ORDERS_PARTITION, &key, is_done ? NULL : &value);
    }
}

void mr_suspects_committed(mr_suspects *suspects, const mr_intake *intake) {
    size_t kept = 0;
    for (size_t i = 0; i < suspects->count; i++) {
        mr_suspect job = suspects->entries[i].job;
        if (!mr_intake_is_done(intake, job.partition, job.offset))
            suspects->entries[kept++] = (entry){.job = job};
    }
    suspects->count = kept;
}
