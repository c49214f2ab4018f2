#include "worker/client/collector.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/progress.h"
#include "schemas/result.h"
#include "worker/client/order.h"
#include "worker/client/output/encoder.h"
#include "worker/headers.h"

#define MAX_RECORDS_PER_READ 4096

struct mr_collector {
    const char *batch;
    mr_output *output;
    mr_codec *codec;
    mr_order *order;
    bool in_order;
    mr_journal *journal; /* may be NULL */
    mr_progress *progress;
    int64_t start_ms;
    int64_t row_limit;
    int64_t expected_retries, retries;
    mr_tally tally;
    mr_buf line;
};

mr_collector *mr_collector_create(const char *batch, mr_codec *codec, mr_output *output, bool in_order) {
    mr_collector *collector = mr_alloc(1, sizeof *collector);
    *collector = (mr_collector){.batch = batch,
                                .output = output,
                                .codec = codec,
                                .in_order = in_order,
                                .start_ms = mr_clock_ms(),
                                .row_limit = MR_MAX_BATCH_JOBS,
                                .order = mr_order_create(output, in_order),
                                .progress = mr_progress_create("answered", MR_PROGRESS_ROWS, 0, 0)};
    return collector;
}

void mr_collector_destroy(mr_collector *collector) {
    if (!collector) return;
    mr_progress_destroy(collector->progress);
    mr_order_destroy(collector->order);
    mr_buf_free(&collector->line);
    free(collector);
}

static bool take_earlier(void *context, const mr_journal_result *result, mr_error *err) {
    mr_collector *collector = context;
    mr_row_fate fate = MR_ROW_DROPPED;
    mr_progress_update(collector->progress, ++collector->tally.resumed);
    collector->tally.failed += result->failed;
    return mr_order_add(collector->order, &(mr_row){.number = result->row, .line = result->line}, &fate, err);
}

static void start_bar(mr_collector *collector, const char *label, int64_t total) {
    mr_progress_destroy(collector->progress);
    collector->progress = mr_progress_create(label, MR_PROGRESS_ROWS, collector->tally.results, total);
    collector->start_ms = mr_clock_ms();
}

bool mr_collector_resume(mr_collector *collector, mr_journal *journal, mr_error *err) {
    collector->journal = journal;
    start_bar(collector, "restoring", mr_journal_get_past(journal)->n_results);
    if (!mr_journal_replay(journal, take_earlier, collector, err)) return false;
    collector->tally.results = collector->tally.resumed;
    start_bar(collector, "answered", 0);
    return true;
}

void mr_collector_set_estimate(mr_collector *collector, int64_t jobs) {
    mr_progress_set_estimate(collector->progress, jobs);
}

void mr_collector_expect_retries(mr_collector *collector, int64_t retries) {
    collector->expected_retries = retries;
}

void mr_collector_seal(mr_collector *collector, int64_t jobs) {
    collector->row_limit = jobs;
    mr_progress_set_total(collector->progress, jobs);
}

bool mr_collector_is_complete(const mr_collector *collector) {
    return mr_order_first_missing(collector->order) >= collector->row_limit &&
           collector->retries >= collector->expected_retries;
}

/* Only a failure is ever replaced, and a failure has no tokens to take back. */
static void count(mr_collector *collector, const mr_result_summary *summary, mr_row_fate fate) {
    mr_tally *tally = &collector->tally;
    tally->results += fate == MR_ROW_NEW;
    tally->failed += summary->failed - (fate == MR_ROW_REPLACED);
    if (!summary->failed) {
        tally->prompt_tokens += summary->prompt_tokens;
        tally->completion_tokens += summary->completion_tokens;
    }
}

static void note_failure(mr_tally *tally, mr_str result) {
    mr_error err;
    json_t *members = mr_members_split(result, &err);
    json_t *error = mr_members_split(mr_members_get(members, "error"), &err);
    mr_buf message = {0};
    (void)mr_members_show(&message, mr_members_get(error, "message"), &err);
    (void)snprintf(tally->a_failure, sizeof tally->a_failure, "%s", mr_buf_str(&message).data);
    mr_buf_free(&message);
    json_decref(error);
    json_decref(members);
}

static void show_progress(const mr_collector *collector) {
    const mr_tally *tally = &collector->tally;
    int64_t elapsed_ms = mr_clock_ms() - collector->start_ms;
    double rate =
        (double)(tally->prompt_tokens + tally->completion_tokens) * 1000 / (double)MR_MAX(elapsed_ms, 1);
    mr_progress_set_suffix(collector->progress,
                           tally->failed ? "%.0f tokens/s, %" PRId64 " failed" : "%.0f tokens/s", rate,
                           tally->failed);
    mr_progress_update(collector->progress, tally->results);
}

/* Starts the line of a result that is to be written in OpenAI's shape. */
static bool label(mr_collector *collector, const rd_kafka_message_t *record,
                  const rd_kafka_headers_t *headers, int64_t row, mr_error *err) {
    mr_openai_part part = mr_openai_part_parse(mr_header_text(headers, MR_HEADER_OPENAI));
    if (part.count == 0 || !mr_output_takes_openai(collector->output)) return true;
    mr_openai_label(&collector->line, &part, row, MR_MAX(rd_kafka_message_timestamp(record, NULL), 0) / 1000);
    return part.count == 1 || collector->in_order ||
           mr_fail(err, MR_BAD_USAGE,
                   "the batch has OpenAI requests with several inputs: leave out --unordered");
}

static bool add(mr_collector *collector, const rd_kafka_message_t *record, mr_error *err) {
    rd_kafka_headers_t *headers = NULL;
    if (rd_kafka_message_headers(record, &headers)) return true;
    int64_t row = mr_header_number(headers, MR_HEADER_ROW);
    if (row < 0 || !mr_str_is(mr_header_text(headers, MR_HEADER_BATCH), collector->batch)) return true;
    if (row >= collector->row_limit) {
        mr_log(MR_LOG_WARNING, "passing over a result for row %" PRId64 ", which the batch does not have",
               row);
        return true;
    }
    mr_result_summary summary;
    mr_buf_truncate(&collector->line, 0);
    if (!label(collector, record, headers, row, err)) return false;
    size_t start = collector->line.size;
    if (!mr_result_to_json(collector->codec, (mr_str){record->payload, record->len}, &collector->line,
                           &summary, err)) {
        return mr_fail_in(err, "%s, partition %d, offset %" PRId64, rd_kafka_topic_name(record->rkt),
                          record->partition, record->offset);
    }
    if (mr_output_is_terminal(collector->output)) mr_progress_clear(collector->progress);
    int64_t attempt = mr_header_number(headers, MR_HEADER_ATTEMPT);
    collector->retries += attempt > 0;
    mr_row result = {.number = row,
                     .line = mr_buf_str(&collector->line),
                     .is_provisional = summary.failed && collector->expected_retries > 0,
                     .attempt = attempt < 0 ? 0 : (int32_t)MR_MIN(attempt, INT32_MAX)};
    mr_row_fate fate = MR_ROW_DROPPED;
    if (!mr_order_add(collector->order, &result, &fate, err)) return false;
    if (fate == MR_ROW_DROPPED) return true;
    count(collector, &summary, fate);
    if (summary.failed && !result.is_provisional && !collector->tally.a_failure[0])
        note_failure(&collector->tally, (mr_str){result.line.data + start, result.line.size - start});
    if (collector->journal)
        mr_journal_add_result(collector->journal, &(mr_journal_result){row, summary.failed, result.line});
    return true;
}

bool mr_collector_read(mr_collector *collector, mr_reader *reader, int timeout_ms, bool *has_more,
                       mr_error *err) {
    int taken = 0;
    for (; taken < MAX_RECORDS_PER_READ; taken++) {
        const rd_kafka_message_t *record = NULL;
        if (!mr_reader_next(reader, taken ? 0 : timeout_ms, &record, err)) return false;
        if (!record) break;
        if (!add(collector, record, err)) return false;
    }
    *has_more = taken == MAX_RECORDS_PER_READ;
    if (collector->journal && !mr_journal_flush(collector->journal, err)) return false;
    if (!mr_output_flush(collector->output, err)) return false;
    show_progress(collector);
    return true;
}

bool mr_collector_finish(mr_collector *collector, mr_error *err) {
    mr_progress_clear(collector->progress);
    return mr_order_finish(collector->order, err) && mr_output_finish(collector->output, err);
}

mr_tally mr_collector_tally(const mr_collector *collector) {
    return collector->tally;
}
