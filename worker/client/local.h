/* A whole batch in one process: the same worker, against librdkafka's in-process broker.
 *
 * That broker keeps the last 5 MiB of a partition, and drops the rest whether it was read or not. So one
 * thread does the feeding, the worker's steps and the collecting in turns, and holds both topics well
 * under that:
 *
 *     jobs       fed only while those that the worker has not taken are under 2 MiB
 *     results    the worker steps only while those that are not collected are under 1 MiB
 *
 * Neither window waits for a row to be answered, so a slow job holds up nothing but the order of output. */
#pragma once

#include "worker/client/collector.h"
#include "worker/client/lines.h"
#include "worker/service.h"

/* Writes the results in input order. The engine is then good only for destroying. */
bool mr_local_run(mr_engine *engine, const mr_service_options *options, mr_lines *lines, mr_output *output,
                  mr_tally *tally, mr_error *err);
