#include "cli/model_commands.h"

static const mr_command *const commands[] = {
    &mr_command_pull, &mr_command_convert, &mr_command_quantize, &mr_command_info, NULL,
};

const mr_command_group mr_model_commands = {"Model files", commands};
