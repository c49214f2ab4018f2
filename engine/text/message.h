#pragma once

#include "base/buf.h"

/* One turn of a chat. Both strings are users' text: neither can become a control token. */
typedef struct {
    mr_str role;
    mr_str content;
} mr_message;
