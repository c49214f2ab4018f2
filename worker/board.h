/* The batches topic as a worker reads it: mr_board_port, on a real cluster. */
#pragma once

#include "worker/cluster.h"
#include "worker/ports.h"

typedef struct mr_board mr_board;

/* The batches topic is open. The cluster and the waker outlive the board. */
mr_board *mr_board_create(const mr_cluster *cluster, mr_waker *waker, mr_error *err);
void mr_board_destroy(mr_board *board);

mr_board_port mr_board_as_port(mr_board *board);
