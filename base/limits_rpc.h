/* Limits of a model that is sharded over peers. */
#pragma once

/* The worker and its peers. The worker has two threads for each, and keeps a step in flight for each. */
#define MR_MAX_STAGES 32
/* A peer's address: a host name of 253 bytes, and a port. */
#define MR_MAX_ADDRESS_BYTES 264
/* A frame is held whole. The largest is a step: its rows, and its jobs' page tables. */
#define MR_MAX_FRAME_BYTES (1 << 30)
/* A model's settings and its tensors' shapes, as a peer gets them. Llama 3.1 405B's take under 100 kB. */
#define MR_MAX_OUTLINE_BYTES (4 << 20)
/* Connections to a peer, each with two threads. One more pushes out an old one, but not its worker's. */
#define MR_MAX_PEER_CONNECTIONS 32
/* The file of a shared key is read whole. */
#define MR_MAX_KEY_FILE_BYTES 4096
/* A peer's failures, with no calm spell between, after which it is left out. Where the model does not fit
 * without it, it gets as many again. */
#define MR_MAX_PEER_FAILURES 3
/* How many times --rpc-timeout an answer may take from a side that still beats, as one with a stuck disk
 * does. By default that is 20 minutes, in which a slow disk reads a share of 405B twice. */
#define MR_MAX_ANSWER_TIMEOUTS 120
