#include "worker/outbox.h"

#include "base/alloc.h"
#include "consumer/ledger.h"

struct mr_outbox {
    const mr_worker_ports *ports;
    const mr_answer_style *style;
    mr_intake *intake;
    mr_answer_list answers;
    size_t count, bytes;
    bool in_doubt;
    mr_outbox_totals totals;
};

mr_outbox *mr_outbox_create(const mr_worker_ports *ports, const mr_answer_style *style, mr_intake *intake) {
    mr_outbox *outbox = mr_alloc(1, sizeof *outbox);
    *outbox = (mr_outbox){.ports = ports, .style = style, .intake = intake};
    TAILQ_INIT(&outbox->answers);
    return outbox;
}

static void drop(mr_outbox *outbox, mr_answer *answer) {
    TAILQ_REMOVE(&outbox->answers, answer, link);
    outbox->count--;
    outbox->bytes -= mr_answer_size(outbox->style, answer);
    mr_answer_destroy(answer);
}

static void drop_committed(mr_outbox *outbox, mr_answer *answer) {
    mr_record records[MR_MAX_ANSWER_RECORDS];
    mr_answer_records(outbox->style, answer, records);
    outbox->totals.jobs++;
    outbox->totals.failed_jobs += mr_answer_has_failed(answer);
    outbox->totals.result_bytes += (int64_t)mr_record_size(&records[0]);
    drop(outbox, answer);
}

/* A loop whose body may drop the answer. */
#define FOR_EACH_ANSWER(outbox)                                                                              \
    for (mr_answer *answer = TAILQ_FIRST(&(outbox)->answers), *next = NULL;                                  \
         answer && (next = TAILQ_NEXT(answer, link), true); answer = next)

void mr_outbox_destroy(mr_outbox *outbox) {
    if (!outbox) return;
    FOR_EACH_ANSWER(outbox) mr_answer_destroy(answer);
    free(outbox);
}

void mr_outbox_add(mr_outbox *outbox, mr_answer *answer) {
    mr_intake_finish(outbox->intake, answer->input.partition, answer->input.offset);
    TAILQ_INSERT_TAIL(&outbox->answers, answer, link);
    outbox->count++;
    outbox->bytes += mr_answer_size(outbox->style, answer);
}

void mr_outbox_drop_partition(mr_outbox *outbox, int32_t partition) {
    FOR_EACH_ANSWER(outbox) {
        if (answer->input.partition == partition) drop(outbox, answer);
    }
}

bool mr_outbox_is_empty(const mr_outbox *outbox) {
    return !outbox->in_doubt && !mr_intake_has_changes(outbox->intake);
}

bool mr_outbox_is_full(const mr_outbox *outbox) {
    return outbox->bytes >= MR_MAX_TRANSACTION_BYTES;
}

mr_outbox_totals mr_outbox_get_totals(const mr_outbox *outbox) {
    return outbox->totals;
}

static bool drop_done(mr_outbox *outbox, const mr_bookmark *stable, mr_error *err) {
    mr_ledger *ledger = mr_ledger_create(stable->offset, stable->metadata, err);
    if (!ledger) {
        return mr_fail_in(err, "%s, partition %d", outbox->style->topics.name[MR_TOPIC_JOBS],
                          stable->partition);
    }
    FOR_EACH_ANSWER(outbox) {
        const mr_input *input = &answer->input;
        if (input->partition == stable->partition && mr_ledger_is_done(ledger, input->offset)) {
            drop_committed(outbox, answer);
        }
    }
    mr_ledger_destroy(ledger);
    return true;
}

static bool settle(mr_outbox *outbox, mr_error *err) {
    const mr_consumer_port *consumer = &outbox->ports->consumer;
    size_t count = 0;
    mr_bookmark *bookmarks = mr_intake_changes(outbox->intake, &count);
    bool ok = count == 0 || consumer->read_commits(consumer->self, bookmarks, count, err);
    for (size_t i = 0; ok && i < count; i++) ok = drop_done(outbox, &bookmarks[i], err);
    mr_bookmarks_free(bookmarks, count);
    outbox->in_doubt = !ok;
    return ok;
}

/* `records` are the answers' own, in order, as a failed commit left them. */
static bool shrink(mr_outbox *outbox, const mr_record *records, mr_error *err) {
    FOR_EACH_ANSWER(outbox) {
        mr_record own[MR_MAX_ANSWER_RECORDS];
        size_t count = mr_answer_records(outbox->style, answer, own);
        outbox->bytes -= mr_answer_size(outbox->style, answer);
        bool ok = mr_answer_shrink(outbox->style, answer, records, err);
        outbox->bytes += mr_answer_size(outbox->style, answer);
        if (!ok) return false;
        records += count;
    }
    return true;
}

static bool send_all(mr_outbox *outbox, mr_str worker_metric, mr_error *err) {
    const mr_answer_style *style = outbox->style;
    mr_record *records = mr_alloc(outbox->count * MR_MAX_ANSWER_RECORDS + 1, sizeof *records);
    size_t n_records = 0, n_bookmarks = 0;
    FOR_EACH_ANSWER(outbox) n_records += mr_answer_records(style, answer, records + n_records);
    if (worker_metric.data) {
        records[n_records++] = (mr_record){.topic = style->topics.name[MR_TOPIC_METRICS],
                                           .partition = MR_ANY_PARTITION,
                                           .key = mr_str_of(style->worker),
                                           .value = worker_metric};
    }
    mr_bookmark *bookmarks = mr_intake_changes(outbox->intake, &n_bookmarks);

    const mr_producer_port *producer = &outbox->ports->producer;
    bool ok = n_records + n_bookmarks == 0 ||
              producer->commit(producer->self, records, n_records, bookmarks, n_bookmarks, err);
    if (ok) {
        FOR_EACH_ANSWER(outbox) drop_committed(outbox, answer);
        mr_intake_committed(outbox->intake);
    } else if (err->status == MR_UNAVAILABLE) {
        shrink(outbox, records, err); /* if that fails, its error replaces this one */
    }
    outbox->in_doubt = !ok;
    mr_bookmarks_free(bookmarks, n_bookmarks);
    free(records);
    return ok;
}

bool mr_outbox_commit(mr_outbox *outbox, mr_str worker_metric, mr_error *err) {
    const mr_producer_port *producer = &outbox->ports->producer;
    if (!producer->prepare(producer->self, err)) return false;
    if (outbox->in_doubt && !settle(outbox, err)) return false;
    return send_all(outbox, worker_metric, err);
}
