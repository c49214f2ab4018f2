#include "base/alloc.h"
#include "base/clock.h"
#include "cli/engine_commands.h"
#include "cli/engine_flags.h"
#include "cli/table.h"
#include "rpc/roster.h"
#include "schemas/json.h"

typedef struct {
    mr_rpc_options rpc;
    int format;
} peers_flags;

#define FLAG(field) offsetof(peers_flags, field)

static const mr_flag flag_table[] = {
    {"rpc", NULL, MR_FLAG_TEXT, FLAG(rpc.peers), "HOST:PORT,...", "the peers to check", 0, 0},
    MR_LINK_FLAGS(FLAG(rpc.key_file), FLAG(rpc.timeout_s)),
    {"output-format", "o", MR_FLAG_CHOICE, FLAG(format), MR_TABLE_FORMATS, "the table's format (default: md)",
     0, 0},
    {0},
};

static bool check(mr_roster *roster, mr_member *member, json_t *rows) {
    mr_error err;
    int64_t round_trip_ns = 0;
    const bool ok = mr_roster_probe(roster, member, &round_trip_ns, &err);
    if (!ok) (void)mr_cli_report(&err);
    const mr_rpc_info *info = &member->info;
    const char *failure = !ok && err.status == MR_UNAVAILABLE ? "unreachable" : "mismatched";
    json_t *row = mr_json_made(json_object());
    mr_json_set(row, "peer", mr_json_utf8(mr_str_of(member->address.name)));
    mr_json_set(row, "state", json_string(!ok ? failure : info->is_claimed ? "in use" : "ready"));
    mr_json_set(row, "version", ok ? json_string(info->release) : json_null());
    mr_json_set(row, "kernels", ok ? json_string(info->kernels) : json_null());
    mr_json_set(row, "threads", ok ? json_integer(info->threads) : json_null());
    mr_json_set(row, "memory_gb", ok ? mr_json_figure((double)info->memory_bytes / 1e9) : json_null());
    mr_json_set(row, "round_trip_ms", ok ? mr_json_figure(mr_ns_to_ms(round_trip_ns)) : json_null());
    mr_json_append(rows, row);
    return ok;
}

static int run(int argc, char **argv) {
    peers_flags flags = {0};
    int status = MR_EXIT_OK;
    if (!mr_flags_parse(&mr_command_peers, argc, argv, &(mr_flag_group){"Peers", flag_table, &flags}, 1, NULL,
                        &status)) {
        return status;
    }
    mr_error err;
    if (!flags.rpc.peers) return mr_cli_report(mr_error_set(&err, MR_BAD_USAGE, "name the peers with --rpc"));
    mr_roster *roster = mr_roster_create(&flags.rpc, &err);
    if (!roster) return mr_cli_report(&err);
    json_t *rows = mr_json_made(json_array());
    for (int i = 0; i < roster->count; i++) {
        if (!check(roster, &roster->members[i], rows)) status = MR_EXIT_FAILED;
    }
    mr_table_print(rows, (mr_table_format)flags.format);
    json_decref(rows);
    mr_roster_destroy(roster);
    return status;
}

const mr_command mr_command_peers = {
    .name = "peers",
    .summary = "check each peer: reachable, version, kernels, memory and round trip",
    .arguments = "--rpc HOST:PORT,...",
    .examples = "millrace peers --rpc a:50052,b:50052 --rpc-key-file rpc.key\n",
    .run = run,
};
