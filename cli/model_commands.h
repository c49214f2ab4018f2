/* The commands of one part of --help, each in a file of its name. */
#pragma once

#include "cli/cli.h"

extern const mr_command mr_command_pull;
