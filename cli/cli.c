#include "cli/cli.h"

#include "base/log.h"

int mr_cli_report(const mr_error *err) {
    mr_log(MR_LOG_ERROR, "%s", err->message);
    return err->status == MR_BAD_USAGE ? MR_EXIT_USAGE : MR_EXIT_FAILED;
}
