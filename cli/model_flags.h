#pragma once

#include "cli/engine_flags.h"

/* As mr_model_flags_resolve, but a branch or tag moves on to its newest commit even if an older is cached. */
char *mr_model_flags_pull(const mr_model_flags *flags, mr_error *err);
