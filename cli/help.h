/* The text of --help. */
#pragma once

#include <stdio.h>

#include "cli/flags.h"

void mr_help_command(FILE *out, const mr_command *command, const mr_flag_group *groups, size_t n_groups);

/* `groups` ends with NULL. */
void mr_help_program(FILE *out, const mr_command_group *const *groups);
