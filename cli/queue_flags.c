#include "cli/queue_flags.h"

#include "base/alloc.h"
#include "base/log.h"
#include "cli/cli.h"
#include "schemas/codec.h"

#define AT(field) offsetof(mr_queue_flags, field)
#define TOPIC_FLAG(suffix, topic)                                                                            \
    {                                                                                                        \
        suffix "-topic", NULL, MR_FLAG_TEXT, AT(cluster.topics.name[topic]), "NAME",                         \
            "default: <prefix>." suffix, 0, 0                                                                \
    }

mr_flag_group mr_cluster_flag_group(mr_queue_flags *flags) {
    static const mr_flag table[] = {
        {"brokers", NULL, MR_FLAG_TEXT, AT(brokers), "HOST:PORT,...", "the Kafka cluster", 0, 0},
        {"kafka-setting", "X", MR_FLAG_LIST, AT(settings), "NAME=VALUE",
         "a librdkafka setting, such as security.protocol=SASL_SSL", 0, 0},
        {"kafka-config", "F", MR_FLAG_TEXT, AT(settings_file), "FILE",
         "librdkafka settings, one NAME=VALUE a line; -X overrides them", 0, 0},
        {"schema-registry", NULL, MR_FLAG_TEXT, AT(registry), "URL",
         "a Confluent Schema Registry, through which Avro is then read and written", 0, 0},
        {"msk-iam", NULL, MR_FLAG_SWITCH, AT(cluster.uses_msk_iam), NULL,
         "log in to Amazon MSK with the AWS credentials that the environment names", 0, 0},
        {"connect-timeout", NULL, MR_FLAG_INT, AT(cluster.connect_timeout_s), "SECONDS",
         "how long to wait for the brokers at the start (default: 15)", 1, 86400},
        {"topic-prefix", NULL, MR_FLAG_TEXT, AT(cluster.prefix), "PREFIX",
         "of the topics' names (default: " MR_DEFAULT_PREFIX ")", 0, 0},
        TOPIC_FLAG("jobs", MR_TOPIC_JOBS),
        TOPIC_FLAG("results", MR_TOPIC_RESULTS),
        TOPIC_FLAG("dead-letters", MR_TOPIC_DEAD_LETTERS),
        TOPIC_FLAG("metrics", MR_TOPIC_METRICS),
        TOPIC_FLAG("batches", MR_TOPIC_BATCHES),
        {0},
    };
    return (mr_flag_group){"Kafka", table, flags};
}

mr_flag_group mr_writing_flag_group(mr_queue_flags *flags) {
    static const mr_flag table[] = {
        {"format", NULL, MR_FLAG_CHOICE, AT(format), MR_FORMAT_NAMES,
         "of the records written to Kafka; either is read (default: avro)", 0, 0},
        {"partitions", NULL, MR_FLAG_INT, AT(cluster.partitions), "N",
         "of the jobs topic, if it has to be created: the most workers that can share it (default: 64)", 1,
         MR_MAX_PARTITIONS},
        {0},
    };
    return (mr_flag_group){"Writing", table, flags};
}

void mr_queue_flags_free(mr_queue_flags *flags) {
    free(flags->settings.items);
    flags->settings = (mr_flag_list){0};
}

bool mr_queue_flags_given(const mr_queue_flags *flags) {
    return flags->brokers || flags->settings_file || flags->settings.count > 0 || flags->registry ||
           flags->cluster.uses_msk_iam;
}

bool mr_queue_flags_name_topics(const mr_queue_flags *flags) {
    bool named = flags->cluster.prefix || flags->cluster.partitions;
    for (int i = 0; i < MR_N_TOPICS; i++) named = named || flags->cluster.topics.name[i];
    return named;
}

/* A flag that is short for a setting. */
static bool add_flag(mr_settings *settings, const char *name, const char *value, mr_error *err) {
    if (!value) return true;
    char *setting = mr_sprintf("%s=%s", name, value);
    bool ok = mr_settings_add(settings, mr_str_of(setting), err);
    free(setting);
    return ok;
}

static bool gather_settings(const mr_queue_flags *flags, mr_settings *settings, mr_error *err) {
    if (flags->settings_file && !mr_settings_add_file(settings, flags->settings_file, err)) return false;
    for (size_t i = 0; i < flags->settings.count; i++) {
        if (!mr_settings_add(settings, mr_str_of(flags->settings.items[i]), err))
            return mr_fail_in(err, "-X");
    }
    if (!add_flag(settings, "bootstrap.servers", flags->brokers, err) ||
        !add_flag(settings, "schema.registry.url", flags->registry, err)) {
        return false;
    }
    return mr_settings_brokers(settings) ||
           mr_fail(err, MR_BAD_USAGE, "no Kafka cluster is named: give --brokers HOST:PORT");
}

mr_cluster *mr_cli_create_cluster(const mr_queue_flags *flags, mr_error *err) {
    mr_settings settings = {0};
    mr_cluster *cluster =
        gather_settings(flags, &settings, err) ? mr_cluster_create(&flags->cluster, &settings, err) : NULL;
    mr_settings_free(&settings);
    return cluster;
}

int mr_cli_results_status(const mr_output *output, const mr_tally *tally, const mr_error *err) {
    if (!err && tally->failed > 0 && tally->a_failure[0])
        mr_log(MR_LOG_WARNING, "one of the failures: %s", tally->a_failure);
    if (!err) return tally->failed > 0 ? MR_EXIT_JOBS_FAILED : MR_EXIT_OK;
    return output && mr_output_lost_reader(output) ? MR_EXIT_FAILED : mr_cli_report(err);
}
