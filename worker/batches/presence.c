#include "worker/batches/presence.h"

#include "base/alloc.h"
#include "schemas/json.h"
#include "worker/batches/record.h"

void mr_presence_key(const char *group, const char *worker, mr_buf *out) {
    mr_buf_printf(out, MR_PRESENCE_PREFIX "%s/%s", group, worker);
}

void mr_presence_encode(const mr_presence *presence, mr_buf *out) {
    const mr_worker_metric *metric = presence->metric;
    double jobs_per_second = (double)metric->jobs * 1000 / MR_MAX(metric->interval_ms, 1);
    json_t *record = mr_json_made(json_object());
    mr_json_set(record, "worker", mr_json_utf8(mr_str_of(metric->worker)));
    mr_json_set(record, "group", mr_json_utf8(mr_str_of(presence->group)));
    mr_json_set(record, "updated_at_ms", json_integer(metric->timestamp_ms));
    mr_json_set(record, "next_within_ms", json_integer(presence->next_within_ms));
    mr_json_set(record, "partitions", json_integer(presence->partitions));
    mr_json_set(record, "running_jobs", json_integer(presence->running_jobs));
    mr_json_set(record, "jobs_per_second", mr_json_figure(jobs_per_second));
    mr_json_set(record, "prompt_tokens_per_second", mr_json_figure(metric->prompt_tokens_per_second));
    mr_json_set(record, "generated_tokens_per_second", mr_json_figure(metric->generated_tokens_per_second));
    mr_json_set(record, "threads", json_integer(metric->threads));
    mr_json_set(record, "kernels", mr_json_utf8(mr_str_of(metric->kernels)));
    mr_json_set(record, "fingerprint", mr_json_utf8(mr_str_of(metric->fingerprint)));
    mr_batch_record_write(record, out);
}
