/* What people end up with in place of a model file, told from its first bytes. */
#pragma once

#include "base/buf.h"

#define MR_WRONG_FILE_HEAD_BYTES 64

/* Words that follow "it is": what the file is, and the way out. NULL if it is nothing that we know. */
const char *mr_wrong_file_describe(mr_str head);
