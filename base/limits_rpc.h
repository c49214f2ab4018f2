/* Limits of a model that is sharded over peers. */
#pragma once

/* The worker and its peers. Each has two threads and a step's activations in the worker. */
#define MR_MAX_STAGES 32

/* A peer's address: a host name of 253 bytes, and a port. */
#define MR_MAX_ADDRESS_BYTES 264
