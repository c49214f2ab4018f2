/* A lasting copy of the group's commits. Brokers forget the offsets of a group that has had no member for a
 * week, and the next worker would answer every old job again. So each transaction repeats its commits in the
 * batches topic, under "position/<jobs topic>/<group>/<partition>":
 *
 *     {"version": 1, "offset": 40, "metadata": "millrace:1:40,3,3;45=2864434397"}
 *
 * A commit always wins over its copy, so an operator's reset is obeyed. The copies are read only for a
 * partition that has no commit, which waits here meanwhile. */
#pragma once

#include "consumer/intake.h"
#include "worker/notes.h"
#include "worker/ports.h"

typedef struct mr_positions mr_positions;

/* The port and the topics' names outlive it. */
mr_positions *mr_positions_create(const mr_board_port *board, mr_topics topics, const char *group);
void mr_positions_destroy(mr_positions *positions);

void mr_positions_write(const mr_positions *positions, const mr_bookmark *commit, mr_notes *notes);

/* A partition that has no commit starts to wait, or is revoked. */
void mr_positions_await(mr_positions *positions, int32_t partition);
void mr_positions_forget(mr_positions *positions, int32_t partition);

/* Reads some more, if any partition waits, and at the end assigns them all to the intake. *has_more: call
 * again at once. A failure is final. */
bool mr_positions_poll(mr_positions *positions, mr_intake *intake, bool *has_more, mr_error *err);
