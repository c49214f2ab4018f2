/* Warns of a topic whose settings could lose part of a batch. */
#pragma once

#include "worker/cluster.h"

/* The topic is open. A client without the right to DescribeConfigs gets no warning. */
void mr_retention_warn(const mr_cluster *cluster, mr_topic topic);
