#pragma once

#define MR_DEFAULT_RPC_PATIENCE_S 120

/* How a worker uses peers. Zero or NULL picks the default. None of it can change an answer. */
typedef struct {
    const char *peers;        /* addresses, with commas between */
    const char *tensor_split; /* portions of the layers; default: by memory and speed */
    const char *key_file;
    int timeout_s;  /* of silence, after which a peer is taken for dead */
    int patience_s; /* for peers that the model does not fit without */
} mr_rpc_options;
