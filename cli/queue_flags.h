/* The flags that name a cluster and a queue on it, and what the commands that use one share. */
#pragma once

#include "cli/flags.h"
#include "worker/client/collector.h"
#include "worker/cluster.h"

/* Starts as {0}. */
typedef struct {
    const char *brokers, *registry, *settings_file;
    mr_flag_list settings;
    mr_cluster_options cluster;
    int format; /* an mr_format */
} mr_queue_flags;

/* For every command that uses a cluster, and for those that write to it. */
mr_flag_group mr_cluster_flag_group(mr_queue_flags *flags);
mr_flag_group mr_writing_flag_group(mr_queue_flags *flags);
void mr_queue_flags_free(mr_queue_flags *flags);

/* Whether any flag speaks of a cluster's brokers or settings. */
bool mr_queue_flags_given(const mr_queue_flags *flags);
/* Whether any speaks of its topics. */
bool mr_queue_flags_name_topics(const mr_queue_flags *flags);

mr_cluster *mr_cli_create_cluster(const mr_queue_flags *flags, mr_error *err);

/* The exit status of a command that collects results. Prints `err`, unless it is NULL. */
int mr_cli_results_status(const mr_output *output, const mr_tally *tally, const mr_error *err);
