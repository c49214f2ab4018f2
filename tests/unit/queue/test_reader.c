#include <stdatomic.h>
#include <string.h>

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include "base/alloc.h"
#include "consumer/reader.h"
#include "tests/test.h"
#include "worker/kafka.h"

#define N_PARTITIONS 8
#define N_ROUNDS 100 /* since it is a race between librdkafka's threads */

static atomic_int n_joined, n_put_off;

static void watch(const rd_kafka_t *client, int level, const char *facility, const char *message) {
    (void)client, (void)level, (void)facility;
    n_joined += strstr(message, "joining broker") != NULL;
    n_put_off += strstr(message, "starting offset query timer") != NULL;
}

static rd_kafka_t *open_watched(const char *brokers) {
    const char *const settings[][2] = {{"bootstrap.servers", brokers},
                                       {"enable.partition.eof", "true"},
                                       {"fetch.wait.max.ms", "1"},
                                       {"debug", "topic"}};
    mr_error err;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < MR_COUNT(settings); i++)
        assert_int_equal(rd_kafka_conf_set(conf, settings[i][0], settings[i][1], NULL, 0), RD_KAFKA_CONF_OK);
    rd_kafka_conf_set_log_cb(conf, watch);
    rd_kafka_t *client = mr_kafka_open(RD_KAFKA_CONSUMER, conf, &err);
    assert_non_null(client);
    return client;
}

static void no_partition_starts_before_its_leader_has_it(void **state) {
    (void)state;
    mr_error err;
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    assert_int_equal(rd_kafka_conf_set(conf, "test.mock.num.brokers", "1", NULL, 0), RD_KAFKA_CONF_OK);
    rd_kafka_t *host = mr_kafka_open(RD_KAFKA_PRODUCER, conf, &err);
    assert_non_null(host);
    rd_kafka_mock_cluster_t *broker = rd_kafka_handle_mock_cluster(host);
    assert_int_equal(rd_kafka_mock_topic_create(broker, "t", N_PARTITIONS, 1), 0);
    for (int round = 0; round < N_ROUNDS; round++) {
        n_joined = 0;
        rd_kafka_t *client = open_watched(rd_kafka_mock_cluster_bootstraps(broker));
        mr_reader *reader = mr_reader_create(client, &(mr_reader_options){.topic = "t"}, &err);
        assert_non_null(reader);
        const rd_kafka_message_t *record = NULL;
        while (!mr_reader_has_caught_up(reader)) assert_true(mr_reader_next(reader, 10, &record, &err));
        assert_int_equal(n_joined, N_PARTITIONS);
        assert_int_equal(n_put_off, 0);
        mr_reader_destroy(reader);
    }
    rd_kafka_destroy(host);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_partition_starts_before_its_leader_has_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
