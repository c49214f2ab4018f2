#include "worker/admin.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"

#define PAUSE_MS 50 /* a new topic takes a moment to reach every broker */

static rd_kafka_resp_err_t look_up(rd_kafka_t *client, const char *name, int timeout_ms, int *n_partitions) {
    rd_kafka_topic_t *topic = rd_kafka_topic_new(client, name, NULL);
    if (!topic) return rd_kafka_last_error();
    const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_resp_err_t code = rd_kafka_metadata(client, 0, topic, &metadata, timeout_ms);
    rd_kafka_topic_destroy(topic);
    if (code) return code;
    code = metadata->topic_cnt ? metadata->topics[0].err : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
    if (!code) *n_partitions = metadata->topics[0].partition_cnt;
    rd_kafka_metadata_destroy(metadata);
    return code || *n_partitions > 0 ? code : RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
}

static bool check_creation(rd_kafka_event_t *reply, const mr_topic_plan *plan, mr_error *err) {
    rd_kafka_resp_err_t code = rd_kafka_event_error(reply);
    const char *reason = rd_kafka_event_error_string(reply);
    if (!code) {
        size_t count = 0;
        const rd_kafka_topic_result_t *result =
            rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(reply), &count)[0];
        code = rd_kafka_topic_result_error(result);
        reason = rd_kafka_topic_result_error_string(result);
    }
    if (!code) mr_log(MR_LOG_INFO, "created the topic %s (partitions: %d)", plan->name, plan->partitions);
    if (!code || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) return true;
    return mr_fail(err, MR_SYSTEM,
                   "the topic %s does not exist, and creating it failed (%s): create it, or give this client "
                   "the right to Create it",
                   plan->name, reason ? reason : rd_kafka_err2str(code));
}

static bool create(rd_kafka_t *client, const mr_topic_plan *plan, int timeout_ms, mr_error *err) {
    char reason[MR_MAX_ERROR_BYTES];
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(plan->name, plan->partitions, -1, reason, sizeof reason);
    if (!topic) return mr_fail(err, MR_BAD_USAGE, "cannot create the topic %s: %s", plan->name, reason);
    if (plan->retention == MR_KEEP_ALL) {
        rd_kafka_NewTopic_set_config(topic, "retention.ms", "-1");
        rd_kafka_NewTopic_set_config(topic, "retention.bytes", "-1");
    }
    bool compacts = plan->retention == MR_KEEP_LATEST_OF_KEY;
    rd_kafka_NewTopic_set_config(topic, "cleanup.policy", compacts ? "compact" : "delete");

    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, NULL, 0);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);
    rd_kafka_CreateTopics(client, &topic, 1, options, queue);
    rd_kafka_event_t *reply = rd_kafka_queue_poll(queue, -1); /* a timeout is a reply too */
    bool ok = check_creation(reply, plan, err);
    rd_kafka_event_destroy(reply);
    rd_kafka_queue_destroy(queue);
    rd_kafka_AdminOptions_destroy(options);
    rd_kafka_NewTopic_destroy(topic);
    return ok;
}

static bool fail_to_open(rd_kafka_t *client, const char *topic, rd_kafka_resp_err_t code, int timeout_ms,
                         mr_error *err) {
    if (code == RD_KAFKA_RESP_ERR__TRANSPORT || code == RD_KAFKA_RESP_ERR__TIMED_OUT) {
        char brokers[MR_MAX_ERROR_BYTES / 2] = "";
        size_t size = sizeof brokers - 1;
        rd_kafka_conf_get(rd_kafka_conf(client), "bootstrap.servers", brokers, &size);
        return mr_fail(err, MR_UNAVAILABLE,
                       "no Kafka broker answered at %s in %d s: check --brokers, and any TLS or SASL "
                       "settings, or raise --connect-timeout",
                       brokers, timeout_ms / 1000);
    }
    return mr_fail(err, MR_SYSTEM, "cannot use the topic %s: %s", topic, rd_kafka_err2str(code));
}

bool mr_admin_open_topic(rd_kafka_t *client, const mr_topic_plan *plan, int timeout_ms, int *n_partitions,
                         mr_error *err) {
    int64_t deadline_ms = mr_clock_ms() + timeout_ms;
    for (bool was_created = false;; mr_sleep_ms(PAUSE_MS)) {
        rd_kafka_resp_err_t code = look_up(client, plan->name, timeout_ms, n_partitions);
        if (!code) return true;
        if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && !was_created) {
            if (plan->partitions == 0) {
                return mr_fail(err, MR_BAD_INPUT, "the topic %s does not exist: check --topic-prefix",
                               plan->name);
            }
            if (!create(client, plan, timeout_ms, err)) return false;
            was_created = true;
        } else if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED || mr_clock_ms() >= deadline_ms) {
            return fail_to_open(client, plan->name, code, timeout_ms, err);
        }
    }
}

static rd_kafka_resp_err_t query_ends(rd_kafka_t *client, const char *topic, int n_partitions, int timeout_ms,
                                      int64_t *offsets) {
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(n_partitions);
    for (int i = 0; i < n_partitions; i++) {
        rd_kafka_topic_partition_list_add(list, topic, i)->offset = RD_KAFKA_OFFSET_END;
    }
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(client, list, timeout_ms);
    for (int i = 0; !code && i < n_partitions; i++) {
        code = list->elems[i].err;
        offsets[list->elems[i].partition] = MR_MAX(list->elems[i].offset, 0);
    }
    rd_kafka_topic_partition_list_destroy(list);
    return code;
}

bool mr_admin_end_offsets(rd_kafka_t *client, const char *topic, int n_partitions, int timeout_ms,
                          int64_t *offsets, mr_error *err) {
    for (int64_t deadline_ms = mr_clock_ms() + timeout_ms;; mr_sleep_ms(PAUSE_MS)) {
        rd_kafka_resp_err_t code = query_ends(client, topic, n_partitions, timeout_ms, offsets);
        if (!code) return true;
        if (mr_clock_ms() >= deadline_ms) return fail_to_open(client, topic, code, timeout_ms, err);
    }
}
