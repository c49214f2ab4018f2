#include "rpc/peer.h"
#include "base/alloc.h"
#include "cli/engine_commands.h"
#include "cli/engine_flags.h"
#include "cli/stop.h"

#define OPTION(field) offsetof(mr_peer_options, field)

static const mr_flag flag_table[] = {
    {"host", "H", MR_FLAG_TEXT, OPTION(host), "HOST",
     "the address to listen on, or unix:PATH (default: 127.0.0.1)", 0, 0},
    {"port", "p", MR_FLAG_INT, OPTION(port), "N", "0 for any that is free (default: 50052)", 0, 65535},
    MR_LINK_FLAGS(OPTION(key_file), OPTION(timeout_s)),
    {"insecure", NULL, MR_FLAG_SWITCH, OPTION(insecure), NULL,
     "listen beyond this machine with no key: whoever reaches the peer can use it, and read its traffic", 0,
     0},
    {"threads", "t", MR_FLAG_INT, OPTION(threads), "N",
     "compute threads (default, or 0: the CPUs that affinity and the cgroup allow)", 0, MR_MAX_THREADS},
    {"kernels", NULL, MR_FLAG_TEXT, OPTION(kernels), "NAME", "a tier (default: the fastest here)", 0, 0},
    {"memory", NULL, MR_FLAG_INT, OPTION(memory_mb), "MB",
     "the most to offer a worker (default: what is free)", 1, INT32_MAX},
    {"disk", NULL, MR_FLAG_INT, OPTION(disk_mb), "MB",
     "the most tensors to keep in MILLRACE_CACHE (default: twice the machine's memory)", 1, INT32_MAX},
    {0},
};

static int run(int argc, char **argv) {
    mr_peer_options options = {.port = MR_DEFAULT_PEER_PORT};
    int status = MR_EXIT_OK;
    mr_stop_install(); /* a peer has nothing to finish: its worker computes again what was in flight */
    if (!mr_flags_parse(&mr_command_peer, argc, argv, &(mr_flag_group){"Peer", flag_table, &options}, 1, NULL,
                        &status)) {
        return status;
    }
    mr_error err;
    mr_peer *peer = mr_peer_create(&options, &err);
    if (!peer) return mr_cli_report(&err);
    mr_peer_run(peer);
    mr_peer_destroy(peer);
    return MR_EXIT_OK;
}

const mr_command mr_command_peer = {
    .name = "peer",
    .summary = "hold some of a model's layers for a worker, until stopped",
    .arguments = "[--host HOST] [--port N]",
    .examples = "millrace peer\n"
                "millrace peer --host 0.0.0.0 --rpc-key-file rpc.key\n",
    .run = run,
};
