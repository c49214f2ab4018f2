/* The commands of one part of --help, each in a file of its name; quantize is in convert.c. */
#pragma once

#include "cli/cli.h"

extern const mr_command mr_command_pull, mr_command_convert, mr_command_quantize, mr_command_info;
