/* Files with no name in $TMPDIR, which go when they are closed or the process dies. */
#pragma once

#include "base/error.h"

/* Its descriptor, or -1. */
int mr_temporary_open(mr_error *err);

/* What to call one in a message. Release with free(). */
char *mr_temporary_describe(void);
