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
#include "worker/client/input/job_file.h"
#include "worker/service.h"

typedef struct {
    mr_job_file *input;
    mr_output *output;
    mr_journal *journal;
    const char *answerer; /* for the journal: all that decides an answer besides its job */
} mr_local_files;

/* Writes the results in input order, and computes only those that the journal lacks. It refuses a journal of
 * another input or model. The engine is then good only for destroying. */
bool mr_local_run(mr_engine *engine, const mr_service_options *options, const mr_local_files *files,
                  mr_tally *tally, mr_error *err);
